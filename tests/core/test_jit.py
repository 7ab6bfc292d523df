import runpy

import numba


def test_function_compiles_without_a_writable_cache_directory(tmp_path, monkeypatch):
    # A file blocks the creation of a directory even for root, which ignores permissions.
    (tmp_path / "__pycache__").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "__pycache__"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    module_path = tmp_path / "module.py"
    module_path.write_text("from lexgan.jit import jit_compile\n@jit_compile\ndef add_one(x): return x + 1")

    add_one = runpy.run_path(str(module_path))["add_one"]

    assert add_one(1) == 2
    assert len(add_one.signatures) == 1
