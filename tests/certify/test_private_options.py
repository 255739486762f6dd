"""A bundle is made to be handed to others."""

from made_runs import contents

SECRET = "sk-zebra41quartz77violin"


def test_a_bundle_holds_no_option(lab, small, tmp_path):
    status, output = lab.certify(small, tmp_path / "bundle", faults={"api_key": SECRET})
    assert status == 0, output
    assert [name for name, data in contents(tmp_path).items() if b"zebra" in data] == []
    assert lab.certificate(tmp_path / "bundle")["system"]["environment"]["options_digest"]
