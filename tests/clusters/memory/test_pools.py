"""Budgets where workers share a machine, a job's limit or a card. Files stand in for the kernel."""

from types import SimpleNamespace

import pytest

from outcore import flows
from outcore.clusters.executor import _survey
from outcore.clusters.executor._survey import WorkerSurvey, budget_for, survey_here
from outcore.clusters.memory import _limits

GIB = 1 << 30


class Machine:
    """A Linux machine with 512 GiB free and 64 cores, as each of its processes would see it."""

    def __init__(self, folder, monkeypatch, version):
        self.proc, self.tree, self.version = folder / "proc", folder / "the cgroups", version
        self._patch, self._workers = monkeypatch.setattr, 0
        self._write(self.proc / "sys/kernel/random/boot_id", "one kernel")
        self._patch(_limits, "_PROC", self.proc)
        self._patch(_survey, "MEMORY_LIMIT", 1024 * GIB)
        self._patch(_survey, "CPU_COUNT", 64)
        self._patch("psutil.virtual_memory", lambda: SimpleNamespace(available=512 * GIB))

    def cgroup(self, name, limit=None, used=0, cores=None):
        if self.version == 1:
            files = {
                "memory.limit_in_bytes": limit or 9223372036854771712,
                "memory.stat": f"total_cache {GIB}\ntotal_rss {used}",
                "cpu.cfs_quota_us": cores * 100_000 if cores else -1,
                "cpu.cfs_period_us": 100_000,
            }
        else:
            files = {
                "memory.max": limit or "max",
                "memory.stat": f"anon {used}\nfile {GIB}",
                "cpu.max": f"{cores * 100_000 if cores else 'max'} 100000",
            }
        for file, text in files.items():
            self._write(self.tree / name / file, text)

    def worker(self, cgroup, container=False, affinity=range(64)):
        """A container has a host name of its own, and sees only its own cgroup."""
        self._workers += 1
        root, top = (f"/{cgroup}", self.tree / cgroup) if container else ("/", self.tree)
        if self.version == 1:
            groups, kind = f"4:cpu,memory:/{cgroup}\n0::/", "cgroup cgroup rw,cpu,memory"
        else:
            groups, kind = f"0::/{cgroup}", "cgroup2 cgroup2 rw"
        place = str(top).replace(" ", r"\040")
        mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {place} rw shared:4 - {kind}"
        self._write(self.proc / "self/cgroup", groups)
        self._write(self.proc / "self/mountinfo", mounts)
        self._patch("socket.gethostname", lambda: cgroup if container else "node")
        self._patch("os.sched_getaffinity", lambda _: set(affinity), raising=False)
        return survey_here(gpu=False, plugin_id=str(self._workers))

    def _write(self, file, text):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")


@pytest.fixture(params=[1, 2], ids=["cgroups v1", "cgroups v2"])
def machine(request, tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch, request.param)


def budget_of(surveys, memory=None, gpu_memory=None):
    notices = []
    device = "gpu" if surveys[0].card else "cpu"
    return budget_for(surveys, device, memory, gpu_memory, notices.append), notices


def test_each_slurm_job_has_its_own_limit_and_cores(machine):
    surveys = []
    for job in range(8):
        machine.cgroup(f"slurm/job_{job}", limit=32 * GIB)
        machine.cgroup(f"slurm/job_{job}/step_0")
        surveys.append(
            machine.worker(f"slurm/job_{job}/step_0", affinity=range(8 * job, 8 * job + 8))
        )
    budget, _ = budget_of(surveys)
    assert (budget.memory, budget.threads) == (16 * GIB, 8)
    budget, notices = budget_of(surveys, memory=30 * GIB)
    assert budget.memory == 30 * GIB and not notices


def test_workers_in_one_job_share_its_limit_and_quota(machine):
    machine.cgroup("job", limit=36 * GIB, used=4 * GIB, cores=8)
    for task in range(4):
        machine.cgroup(f"job/task_{task}")
    budget, _ = budget_of([machine.worker(f"job/task_{task}") for task in range(4)])
    assert (budget.memory, budget.threads) == (4 * GIB, 2)


@pytest.mark.parametrize(("limit", "memory"), [(None, 32), (16, 8), (400, 32)])
def test_containers_share_their_host(machine, limit, memory):
    for name in "abcdefgh":
        machine.cgroup(name, limit=limit and limit * GIB)
    budget, _ = budget_of([machine.worker(name, container=True) for name in "abcdefgh"])
    assert (budget.memory, budget.threads) == (memory * GIB, 8)


def test_the_tightest_of_nested_limits_counts(machine):
    machine.cgroup("user.slice", limit=10 * GIB, used=6 * GIB)
    machine.cgroup("user.slice/run.scope", limit=8 * GIB, used=GIB)
    budget, notices = budget_of([machine.worker("user.slice/run.scope")], memory=7 * GIB)
    assert budget.memory == 4 * GIB
    assert notices == ["--memory 7GiB is more than is free; using 4GiB."]


def test_a_flow_keeps_to_a_nested_limit(machine):
    machine.cgroup("system.slice/work.service", limit=64 << 20)
    machine.worker("system.slice/work.service")
    result = flows.sort([3, 1, 2], memory="1GiB", device="cpu")
    assert result.report.notices == ("--memory 1GiB is more than is free; using 64MiB.",)


def test_a_system_with_no_cgroups_has_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(_limits, "_PROC", tmp_path)
    assert _limits.memory_pools() == _limits.core_pools() == [] and _limits.machine_name()


def on_card(card, free, **facts):
    return WorkerSurvey("node", 64, 128 * GIB, 128 * GIB, card, free, **facts)


def test_each_mig_slice_is_a_card():
    budget, _ = budget_of([on_card(f"slice {number}", 10 * GIB) for number in range(7)])
    assert budget.gpu_memory == 8 * GIB


@pytest.mark.parametrize("asked", [None, 120 * GIB])
def test_a_card_that_shares_the_ram_is_counted_once(asked):
    budget, _ = budget_of([on_card("card", 128 * GIB, card_shares_ram=True)], asked, asked)
    assert 64 * GIB < budget.memory + budget.gpu_memory <= 128 * GIB


def test_an_rmm_pool_is_named_unless_the_budget_fits_beside_it():
    surveys = [on_card("card", 5 * GIB, rmm_pool=True)]
    budget, (notice,) = budget_of(surveys)
    assert budget.gpu_memory == 4 * GIB and "only 5GiB" in notice and "rmm_pool_size" in notice
    assert not budget_of(surveys, gpu_memory=GIB)[1]


@pytest.mark.gpu
def test_a_card_is_named_as_nvml_names_it():
    import pynvml

    pynvml.nvmlInit()
    cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    names = [pynvml.nvmlDeviceGetUUID(card).replace("-", "") for card in cards]
    assert f"GPU{survey_here(gpu=True).card}" in names


@pytest.mark.gpu
def test_a_real_rmm_pool_is_noticed():
    pytest.importorskip("rmm")
    from dask_cuda import LocalCUDACluster

    from tests.conftest import QUIET

    with LocalCUDACluster(n_workers=1, host="127.0.0.1", rmm_pool_size="1GiB", **QUIET) as cluster:
        result = flows.sort([3, 1, 2], cluster=cluster.scheduler_address, device="gpu")
    assert "RMM pool" in result.report.notices[0]
