"""The kernel cache, a container's limits, and BLAS threads."""

import os
import shutil
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from broaden._numeric import compute, machine

_KERNEL = """
from broaden._numeric.compute import kernel
{}

@kernel
def {}():
    return {}
"""
_RUN = "from outer import outer; print(outer(), sum(outer.compiled.stats.cache_hits.values()))"


@pytest.fixture
def kernels(tmp_path):
    """Three kernels in three files, each calling the next."""
    folder = tmp_path / "kernels"
    folder.mkdir()
    (folder / "inner.py").write_text(_KERNEL.format("", "inner", 1))
    (folder / "middle.py").write_text(_KERNEL.format("from inner import inner", "middle", "inner()"))
    (folder / "outer.py").write_text(_KERNEL.format("from middle import middle", "outer", "middle()"))
    return folder


def value_and_hits(path, before=""):
    env = os.environ | {
        "NUMBA_CACHE_DIR": str(path.parent / "cache"),
        "XDG_CACHE_HOME": str(path.parent / "home"),
    }
    code = f"import sys; sys.path.insert(0, {str(path)!r})\n{before}{_RUN}"
    done = subprocess.run([sys.executable, "-B", "-c", code], env=env, capture_output=True, text=True)
    assert done.stderr == ""
    return tuple(map(int, done.stdout.split()))


def test_the_cache_follows_content_and_not_file_times(kernels):
    assert value_and_hits(kernels) == (1, 0)
    for file in kernels.iterdir():
        os.utime(file, (1, 1))
    assert value_and_hits(kernels) == (1, 1)
    (kernels / "inner.py").write_text(_KERNEL.format("", "inner", 2))
    assert value_and_hits(kernels) == (2, 0)


@pytest.mark.parametrize("pattern", ["*outer*.nbc", "*outer*.nbi"])
def test_a_damaged_entry_is_replaced(kernels, pattern):
    value_and_hits(kernels)
    (file,) = (kernels.parent / "cache").rglob(pattern)
    os.truncate(file, 20)
    assert [value_and_hits(kernels) for _ in range(3)] == [(1, 0), (1, 0), (1, 1)]


@pytest.mark.parametrize("writable", ["home", "tmp", "nothing"])
def test_a_cache_that_cannot_be_written_is_read(kernels, writable):
    value_and_hits(kernels)
    (kernels.parent / "tmp").mkdir()
    # Permissions do not bind root, so the process itself refuses to make files outside one folder.
    read_only = f"""
def refuse(event, given):
    writes = event == "os.mkdir" or (event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and not str(given[0]).startswith({str(kernels.parent / writable)!r}):
        raise OSError(errno.EROFS, "read-only")
import errno, os
os.environ["TMPDIR"] = {str(kernels.parent / "tmp")!r}
sys.addaudithook(refuse)
"""
    assert value_and_hits(kernels, read_only) == (1, writable != "nothing")
    assert not any((kernels.parent / "tmp").iterdir())


def test_a_full_disk_neither_fails_nor_leaves_old_code_in_use(kernels):
    value_and_hits(kernels)
    (kernels / "inner.py").write_text(_KERNEL.format("", "inner", 2))
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048)); "
    assert value_and_hits(kernels, full) == (2, 0)
    assert value_and_hits(kernels) == (2, 0)


def test_kernels_import_from_a_zip(kernels):
    shutil.make_archive(str(kernels), "zip", kernels)
    assert value_and_hits(kernels.with_suffix(".zip")) == (1, 0)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/cpu.max": "50000 100000",
                "pod/memory.max": "1000000",
                "pod/app/cpu.max": "max 100000",
                "pod/app/memory.max": "max",
            },
        ),
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1000000"}),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/only/on/the/host\n0::/",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/job/step/memory.limit_in_bytes": "1000000",
            },
        ),
    ],
)
def test_the_tightest_limit_of_any_enclosing_cgroup_counts(membership, files, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_MOUNT", tmp_path)
    monkeypatch.setattr(machine, "_cpu_quota", machine._cpu_quota.__wrapped__)
    monkeypatch.delenv("BROADEN_THREADS", raising=False)
    assert machine.total_memory() > 10**8
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine._cpu_quota(), machine.thread_count(), machine.total_memory()) == (0.5, 1, 10**6)


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_in_our_tasks_and_the_users_own_number_between_them():
    with threadpool_limits(2, "blas"):
        for inside in compute.stream_to_user(blas_threads, range(17)):
            assert (inside, blas_threads()) == ({1}, {2})
