from types import ModuleType

from benchmarks._page import replace_section, section


def test_a_benchmark_replaces_its_own_section_and_no_other():
    page = "# Timings\n\nHow to run.\n\n## kde\n\nold\n\n## kde_bandwidth\n\nkept\n"
    assert replace_section(page, "kde", "new") == page.replace("old", "new")
    assert replace_section(page, "tables", "added") == page + "\n## tables\n\nadded\n"


def test_a_section_has_its_method_its_clock_and_only_the_timed_cells():
    benchmark = ModuleType("unfolding", "The 5-D test.")
    benchmark.CLOCK, benchmark.TIMED = "CPU seconds", ("case", "s")
    rows = [{"case": "all", "s": 6.4, "pull": 0.77}, {"case": "yields", "pull": 1.1}]
    text = section(benchmark, rows, "Measured here.")
    assert text.startswith("The 5-D test.") and text.endswith("Times are CPU seconds. Measured here.")
    assert "6.4" in text and "0.77" not in text and "yields" not in text
