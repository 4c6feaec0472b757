"""The files that the first release wrote. Never regenerate them."""

import json
import lzma
import re
import shutil
from pathlib import Path

import psycopg

from controller.cli.main import main

FORMAT_1 = Path(__file__).with_name("format1")


def restore_dump(postgres, dump):
    """Returns the `--store`. Lines that begin with a backslash are psql's, not SQL."""
    with psycopg.connect(postgres.url) as db:
        db.execute(re.sub(rb"(?m)^\\(un)?restrict .*", b"", dump))
    return postgres.url


def the_day(backend, request):
    """Returns the `--store` of a copy of the log of `capstan demo`."""
    if backend == "sqlite":
        copy = request.getfixturevalue("tmp_path") / "capstan.db"
        return str(shutil.copy(FORMAT_1 / "day.sqlite", copy))
    dump = lzma.decompress((FORMAT_1 / "day.sql.xz").read_bytes())
    return restore_dump(request.getfixturevalue("postgres"), dump)


def ask(capsys, store, *arguments):
    capsys.readouterr()
    main([*arguments, f"--store={store}", "--output=json"])
    return json.loads(capsys.readouterr().out)
