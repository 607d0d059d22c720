import json
import subprocess
import sys

import pytest
from factories import random_store

from vog.cli import Commands, main


def test_overrides_are_taken_from_anywhere_but_an_options_value():
    commands = Commands()
    parser = commands.add("go", help="", example="", run=print, overrides=True)
    parser.add_argument("recipe")
    parser.add_argument("--data")
    args = commands.parser.parse_args(["go", "seed=1", "demo", "--data", "gt5=A", "--json", "a.b=2"])
    assert (args.recipe, args.data, args.overrides) == ("demo", "gt5=A", ["seed=1", "a.b=2"])


def test_json_is_all_of_stdout(tmp_path, capfd):
    main(["data", "check", random_store(tmp_path, 5).url, "--json"])
    assert json.loads(capfd.readouterr().out)["clips"] == 5


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    command = [sys.executable, "-m", "vog", "data", "check", random_store(tmp_path, 5).url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()
    assert process.returncode == 141


def test_a_mistake_exits_with_2_and_one_line(tmp_path, capfd):
    with pytest.raises(SystemExit, match="2"):
        main(["data", "check", str(tmp_path)])
    out, err = capfd.readouterr()
    assert not out
    assert err.startswith(f"vog: {tmp_path} is not") and err.count("\n") == 1
