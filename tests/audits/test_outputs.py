from pathlib import Path

import substrates_rl as srl


def test_an_audit_replaces_its_own_picture_but_not_a_users(cli):
    [found] = srl.audit("coins", steps=1, out="out")
    next(Path("out").glob(".*")).unlink()  # As an earlier release left it.
    assert cli("audit", "coins", "--steps", 2, "--out", "out")[0] == 0
    Path(found["picture"]).write_text("mine")
    status, _, error = cli("audit", "coins", "--steps", 2, "--out", "out")
    assert (status, "in the way" in error, Path(found["picture"]).read_text()) == (2, True, "mine")
