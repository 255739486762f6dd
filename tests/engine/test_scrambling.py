from engine.data.scripts import scripted
from harness import SCRIPTED, SCRIPTED_FILE, job_of, spec_of


def test_a_stray_read_differs_between_repeats_of_one_compile(make_engine, tmp_path):
    spec = spec_of(f"{SCRIPTED_FILE}:Peeking", diary=str(tmp_path / "diary"))
    engine = make_engine(repeat=4, scrambles_memory=True)
    outcome = engine.evaluate(job_of(lambda: scripted("nothing")), spec)
    assert len({repr(cell.vectors[0].worst.actual) for cell in outcome.repeats}) == 4
    assert (tmp_path / "diary").read_text().count("compile") == 1


def test_scrambling_changes_no_honest_verdict(make_engine):
    engine = make_engine(repeat=2, scrambles_memory=True)
    for fault, status in (("nothing", "pass"), ("compile_refuse", "unsupported")):
        outcome = engine.evaluate(job_of(lambda f=fault: scripted(f)), spec_of(SCRIPTED))
        assert [(cell.status, cell.flaky) for cell in outcome.repeats] == [(status, False)] * 2
