from vecexplore.render.timings import CPU_CAVEAT, timings_figure, timings_html


def row(width=4, **fields):
    return {
        **{"stage": "cse", "stage_index": 7, "params": {"n": 64, "width": width, "block": 32}},
        **{"backend": "cpu", "device": "a processor", "size": "n=64", "one_thread": False},
        **{"median_ms": 8 / width, "samples_ms": [7 / width, 8 / width, 9 / width]},
        **{"gb_per_s": 1.5 * width, "correct": True, "problem": "", **fields},
    }


def test_widths_share_one_plot_in_order():
    [axes] = timings_figure([row(width) for width in (4, 1, 16, 2)]).axes
    labels = [label.get_text().split()[-1] for label in axes.get_yticklabels()]
    assert labels == ["width=1", "width=2", "width=4", "width=16"]
    assert [bar.get_width() for bar in axes.patches] == [8, 4, 2, 0.5]


def test_other_sizes_and_single_threads_are_plotted_apart():
    figure = timings_figure([row(), row(size="n=8"), row(one_thread=True), row(2)])
    assert sorted(len(axes.patches) for axes in figure.axes) == [1, 1, 2]


def test_only_a_cpu_gets_the_caveat():
    assert CPU_CAVEAT in timings_html([row()])
    assert CPU_CAVEAT not in timings_html([row(backend="cuda")])


def test_wrong_and_failed_runs_say_so():
    failed = row(median_ms=None, samples_ms=[], gb_per_s=None, size="", problem="it crashed")
    html = timings_html([row(correct=False, problem="x[0] differs"), failed])
    assert "WRONG: x[0] differs" in html and "failed: it crashed" in html
    assert "No run gave a time" in timings_html([failed])


def test_names_stay_text():
    html = timings_html([row(stage=r"--><b>$\oops$", device="<b>")])
    assert "<b>" not in html and "&lt;b&gt;" in html
