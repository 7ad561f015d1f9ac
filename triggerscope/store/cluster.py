"""The graph on Celery workers: an executor that notices a lost worker, and the worker itself."""

import socket
import time
import uuid
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import dagster as dg
from celery.exceptions import DuplicateTaskNameWarning
from dagster._core.execution.retries import RetryMode
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from triggerscope.errors import RunError
from triggerscope.store.history import broker

SILENCE_SECONDS = 30
_ASK_EVERY_SECONDS = 5
_SETTINGS = {
    "task_track_started": True,
    # A step that a worker has fetched but not begun would vanish with that worker.
    "worker_disable_prefetch": True,
    "worker_prefetch_multiplier": 1,
    # Each step gets a new process, which frees the device and sees new studies.
    "worker_max_tasks_per_child": 1,
    "worker_redirect_stdouts": False,
    "broker_connection_retry_on_startup": True,
}


@dataclass
class _WatchedTask:
    """A task that fails once nobody is left to finish it. dagster-celery alone would wait for ever."""

    task: Any
    queue: str
    heard: float = field(default_factory=time.monotonic)
    asked: float = field(default_factory=time.monotonic)

    def ready(self) -> bool:
        if self.task.ready():
            return True
        if time.monotonic() - self.asked > _ASK_EVERY_SECONDS:
            workers = self.task.app.control.inspect(timeout=1).active_queues() or {}
            serving = {name for name, queues in workers.items() if any(q["name"] == self.queue for q in queues)}
            started_on = self.task.info.get("hostname") if isinstance(self.task.info, dict) else None
            self.asked = time.monotonic()
            if started_on in serving or (serving and not started_on):
                self.heard = self.asked
        return self.asked - self.heard > SILENCE_SECONDS

    def get(self) -> Any:
        if not self.task.ready():
            self.revoke()
            raise RunError(f"No worker on the {self.queue} queue has answered for this step in {SILENCE_SECONDS} s.")
        return self.task.get()

    def revoke(self) -> None:
        self.task.revoke(terminate=True)


class _WatchedExecutor(CeleryExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Any:
        def submit(app: Any, context: Any, step: Any, queue: str, *rest: Any) -> _WatchedTask:
            # dagster-celery declares its task anew for each step.
            with warnings.catch_warnings(action="ignore", category=DuplicateTaskNameWarning):
                return _WatchedTask(_submit_task(app, context, step, queue, *rest), queue)

        return core_celery_execution_loop(plan_context, execution_plan, submit)


def _executor() -> _WatchedExecutor:
    return _WatchedExecutor(RetryMode.DISABLED, broker=broker(), backend=broker(), config_source=_SETTINGS)


@dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
def watched_celery_executor(_context: dg.InitExecutorContext) -> dg.Executor:
    """The broker's address comes from the environment, so that its password stays out of the run history."""
    return _executor()


def serve(queues: Sequence[str]) -> None:
    """Take steps from these queues, one at a time, until stopped."""
    # Each step's process is forked from this one, and so starts with torch and transformers imported.
    import_module("triggerscope.engine.runner")
    app = make_app(_executor().app_args())
    create_task(app)
    # A new name each time, so that a restarted worker is not taken for the one that held a step.
    name = f"{uuid.uuid4().hex[:8]}@{socket.gethostname()}"
    app.worker_main(["worker", "--queues", ",".join(queues), "--concurrency", "1", "--hostname", name])
