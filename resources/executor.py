"""Where steps run: in this process or, given a broker, on Celery workers."""

import dagster as dg

from triggerscope.store.history import broker


def choose_executor() -> dg.ExecutorDefinition:
    if not broker():
        return dg.in_process_executor

    from triggerscope.store.cluster import watched_celery_executor

    return watched_celery_executor
