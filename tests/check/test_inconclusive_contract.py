from made_runs import cell, cli
from runparity._contract import checks as contract


def test_an_inconclusive_check_neither_keeps_nor_breaks_the_contract(monkeypatch):
    verdicts = [contract._verdict(cell(status=s), row=None) for s in ("pass", "inconclusive")]
    checks = [contract.Check("case", verdict) for verdict in verdicts]
    monkeypatch.setattr(contract, "check_runner", lambda *_: checks)
    result = cli("runners", "--check", "torch-eager")
    assert result.exit_code == 3
    assert "could not be judged: 1 ok, 1 inconclusive" in result.output
