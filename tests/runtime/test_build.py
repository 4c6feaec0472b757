from controller.runtime.build import source_digest


def digest_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return source_digest(folder)


def test_builds_differ_by_the_code_that_decides_and_by_nothing_else(tmp_path):
    files = {"planning/scale_up/packing.py": "a = 1", "cli/run.py": "b = 1"}
    original = digest_of(tmp_path / "one", files)
    assert digest_of(tmp_path / "two", files | {"cli/run.py": "b = 2"}) == original
    assert digest_of(tmp_path / "three", files | {"planning/scale_up/packing.py": ""}) != original
