import csv

HOSTILE = ["<script>window.hacked = 1</script>", "<img src=x onerror=window.hacked=1>", "$x$ \\frac", "你好 {{ 7 }}"]


def test_the_report_works_offline_keeps_text_as_text_and_follows_umap_settings(bench, page):
    with (bench.root / "data/panel.csv").open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([text, "persona"] for text in HOSTILE)
    settings = {"templates": ["<b>$\\bad$ 你好 {}"], "persona_tokens": [1, 20]}
    bench.write_study(**settings)
    bench.cli("run", "tiny")
    bench.write_study(**settings, umap={"n_neighbors": [4]})
    assert bench.cli("run", "tiny").computed == {"umap_coords", "figure", "report"}

    problems, address = [], bench.artifact("report.html").as_uri()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == address or problems.append(request.url))
    page.goto(address)
    assert bench.read("verdict.json")["finding"] in page.inner_text(".finding")
    assert set(HOSTILE) <= set(page.locator("#prompts code").all_text_contents())
    assert page.locator(".js-plotly-plot").count() == 4

    page.evaluate("Plotly.Fx.hover('plot-0', [{curveNumber: 0, pointNumber: 0}])")
    assert page.text_content("#plot-0 .hovertext") == HOSTILE[0]
    page.get_by_role("button", name="Suspect score").click()
    cells = page.locator("#prompts td:nth-child(8)").all_text_contents()
    scores = [float(cell) for cell in cells if cell != "–"]
    assert scores == sorted(scores)

    page.set_viewport_size({"width": 380, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert not problems and page.evaluate("window.hacked") is None
