"""The benchmark page says what the results say. Nothing here is timed."""

from xml.etree import ElementTree


def ratio_row(peer, ratio, **goals):
    times = {"ours_ms": 10 * ratio, "peer_ms": 10, "spread": [ratio, ratio], "rounds": 3}
    return {"what": "a <hit>", "peer": peer, "ratio": ratio, **times, **goals}


def results_of(module, *rows, complete=True):
    origin = {"about": "About it.", "date": "2026-01-01", "commit": "abc", "load_before": 0}
    machine = {"cores": 2, "processor": "a processor", "memory": "1 GiB"}
    return {"modules": {module: {**origin, "machine": machine, "complete": complete, "rows": rows}}}


def test_the_page_and_chart_equal_the_results(bench):
    page = bench("page")
    assert page.load_results()["modules"]
    for path, text in page.render(page.load_results()).items():
        assert path.read_text() == text, "run scripts/bench --page"


def test_each_selected_row_has_been_measured(bench):
    page = bench("page")
    sections = page.load_results()["modules"].values()
    assert {(r["what"], r.get("peer")) for s in sections for r in s["rows"]} >= page.SELECTION


def test_a_lost_row_stays_with_its_figure(bench):
    page = bench("page")
    rows = ratio_row("slow", 1, at_most=1, aim=0.5), ratio_row("fast", 1.2, at_most=1)
    text = page.render(results_of("speed", *rows))[page.PAGE]
    assert "1 of the 2 figures" in text
    assert "| a <hit> | fast | 1.2 | 1 |" in text
    assert "| slow |" not in text


def test_a_new_module_is_listed_and_an_unfinished_run_says_so(bench):
    page = bench("page")
    row = {"what": "errors", "value": 1, "unit": "errors", "at_most": 0}
    text = page.render(results_of("novel", row, complete=False))[page.PAGE]
    assert "| `novel` | 2026-01-01, at abc; **it did not finish** | 2 cores of" in text
    assert "| errors |  | 1 errors | 0 |" in text


def test_a_workload_run_again_replaces_only_its_rows(bench):
    old = [ratio_row("one", 1), ratio_row("two", 1)]
    assert bench("main").merged(old, [ratio_row("one", 2)]) == [ratio_row("one", 2), old[1]]


def test_only_modules_that_measure_are_run(bench):
    names = bench("main").modules().keys()
    assert {"speed", "scaling", "soundness"} <= names
    assert not names & {"harness", "main", "peers"}


def test_the_week_gets_a_table_and_a_chart_once_it_is_measured(bench):
    page = bench("page")
    sizes = {"bytes_on_laptop": 3e6, "bytes_on_server": 2e6, "bytes_moved": 5e6}
    ours = {"what": "a <hit>", "contender": "snapcache", "seconds": 150, "wrong": 0}
    peer = ratio_row("ccache", 1.5, at_most=1.2, aim=0.7)
    peer |= {"contender": "ccache", "seconds": 100, "wrong": 2}
    made = page.render(results_of("week", *(r | sizes | {"cpu_seconds": 70} for r in (ours, peer))))
    text = made[page.PAGE]
    assert "| a <hit> | snapcache | 150 |  |  |  | 70 | 3 | 2 | 5 | 0 |" in text
    assert "| 100 | 1.5 | ≤ 1.2: **missed** | ≤ 0.7: **missed** | 70 | 3 | 2 | 5 | **2** |" in text
    assert "| a <hit> | ccache | 1.5 | 1.2 |" in text
    assert "(week.svg)" in text
    chart = ElementTree.fromstring(made[page.WEEK_CHART])
    assert {"a <hit>", "snapcache", "150", "ccache", "100"} <= set(chart.itertext())
    first, second = (int(bar.get("width")) for bar in chart.iterfind("{*}g/{*}rect"))
    assert round(first / second, 1) == 1.5

    unmeasured = page.render(results_of("speed"))
    assert page.WEEK_CHART not in unmeasured
    assert "week.svg" not in unmeasured[page.PAGE]
