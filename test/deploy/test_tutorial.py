"""docs/tutorial.md, word for word, on a host of its own."""

import re

from lab import ROOT, run


def test_every_command_works(lab):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S))
    # The limit allows for compiling with an empty cache.
    output = run("ip", "netns", "exec", lab.host(), "bash", "-ec", script, cwd=ROOT, env={"TMPDIR": str(lab.folder)}, timeout=900).stdout
    print(output)
    assert output.count("received: hello") == 2
    assert "unreachable" in output and "before the crash" in output
    assert re.findall(r"^(?:Lost|Duplicated|Refused) +(\d+)$", output, re.M) == ["0"] * 6
