import multiprocessing
import os
import shutil
import subprocess

import pytest
from helpers import EXAMPLES, PYTHON, faults, needs

METHODS = multiprocessing.get_all_start_methods()
forks = pytest.mark.skipif("fork" not in METHODS, reason="needs fork")


@pytest.mark.parametrize("method", METHODS)
def test_one_fault_in_many_workers_is_one_finding(project, method):
    report = project.expect(f"""
        import multiprocessing, random
        import numpy as np
        DATA = np.random.default_rng(0).random(3)
        def simulate(index):
            for _ in range(random.randrange(100)):  # <- unseeded
                np.random.default_rng([index, _]).random()
        if __name__ == "__main__":
            random.seed(0)
            jobs = [multiprocessing.get_context("{method}").Process(target=simulate, args=(i,)) for i in range(3)]
            for job in jobs:
                job.start()
            for job in jobs:
                job.join()
    """)
    finding = report["findings"][0]
    assert sorted(finding["processes"]) == ["simulate-0", "simulate-1", "simulate-2"]
    assert [d["location"]["line"] for d in finding["details"] if d["label"] == "started at"] == [11]


POOL = """
    import multiprocessing, random, time
    from concurrent.futures import ProcessPoolExecutor
    import numpy as np, rngtrace
    def task(seed):
        time.sleep(random.SystemRandom().random() / 100)
        {body}
    if __name__ == "__main__":
        with {pool} as pool:
            values = list(pool.map(task, range(1, 30){chunks}))
        later = random.Random(0)
        [later.random() for _ in range(int(values[0] * 100))]
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_may_hand_seeded_tasks_to_any_worker(project, method):
    body = "np.random.seed(seed); rngtrace.probe('x', seed); return sum(np.random.rand() for _ in range(seed))"
    pool = f"multiprocessing.get_context('{method}').Pool(3)"
    report = project.expect(POOL.format(body=body, pool=pool, chunks=", 1"))
    assert report["caveats"] == [] and report["draws"] > 435


def test_pinning_a_pool_invents_nothing(project):
    body = "return sum(np.random.default_rng().random(seed))  # <- unseeded"
    project.expect(POOL.format(body=body, pool="ProcessPoolExecutor(3)", chunks=""))


def test_a_timer_in_a_pool_that_is_terminated_while_idle(project):
    project.expect("""
        import multiprocessing, random, time
        def search(seed):
            rng, end = random.Random(seed), time.time() + 0.1
            while time.time() < end:
                rng.random()  # <- draw-count
        if __name__ == "__main__":
            with multiprocessing.Pool(2) as pool:
                pool.map(search, range(4))
    """)


@forks
def test_bare_forks_share_numpys_stream(project):
    report = project.expect("""
        import os
        import numpy as np
        np.random.seed(0)
        for _ in range(2):
            if os.fork() == 0:
                np.random.rand()  # <- duplicate-stream
                os._exit(0)
            os.wait()
    """)
    assert "by fork" in report["findings"][0]["message"] and report["findings"][0]["processes"] == ["fork-0", "fork-1"]


def test_subprocesses_with_their_own_environment_or_a_shell(project):
    project.write("import random; random.random()", "child.py")
    report = project.check("""
        import os, subprocess, sys
        subprocess.run([sys.executable, "child.py"], env={}, preexec_fn=os.getpid)
        os.system(f"{sys.executable} child.py")
    """)
    assert sorted(name for finding in report["findings"] for name in finding["processes"]) == ["child.py", "child.py-0"]


def test_a_python_child_that_is_not_traced_is_no_clean_run(project):
    report = project.check("""
        import random, subprocess, sys
        random.Random(0).random()
        subprocess.run([sys.executable, "-S", "-c", "import random; random.random()"])
    """)
    assert report["verdict"] == "inconclusive" and "ran untraced" in report["reasons"][0]


@pytest.mark.parametrize("method", METHODS)
def test_a_block_covers_its_children(project, method):
    project.write(f"""
        import multiprocessing, random, rngtrace
        def work():
            random.random()
        def launch():
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start(), worker.join()
        if __name__ == "__main__":
            for name in "ab":
                with rngtrace.trace(name):
                    launch()
            launch()
    """)
    assert project.python("program.py").stderr == ""
    for run in "ab":
        report = project.report("audit", run)
        assert faults(report) == [("unseeded", 3)] and report["findings"][0]["processes"] == ["work-0"]


@needs("joblib")
def test_joblib_workers_show_the_real_file(project):
    report = project.expect("""
        import joblib
        import numpy as np
        def task(seed):
            return np.random.default_rng(seed).random() + np.random.rand()  # <- unseeded
        joblib.Parallel(2)(joblib.delayed(task)(seed) for seed in range(6))
    """)
    assert report["findings"][0]["site"]["file"] == str(project.folder / "program.py")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_async_vector_env(project, method):
    report = project.expect(f"""
        import gymnasium as gym
        if __name__ == "__main__":
            for seed in (0, [7, 7]):
                envs = gym.vector.AsyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2, context="{method}")  # <- duplicate-stream
                envs.reset(seed=seed)
                envs.close()
    """)
    assert sorted(report["findings"][0]["processes"]) == ["env-worker-2", "env-worker-3"]
    assert report["findings"][0]["origin"] == report["findings"][0]["site"]


def test_ranks_started_apart_and_copied_together(project):
    project.write("import os, random\nrandom.seed(0)\nrandom.random()")
    for rank in "01":
        project.python("program.py", env={"RNGTRACE_RUN": "shared", "SLURM_PROCID": rank})
    shared = project.report("audit", "shared")
    assert faults(shared) == [("duplicate-stream", 2)] and shared["findings"][0]["processes"] == ["rank-0", "rank-1"]
    for rank in "01":
        os.renames(f"shared/rank-{rank}.jsonl", f"copies/host{rank}/rank-{rank}.jsonl")
    assert project.report("audit", "copies")["findings"] == shared["findings"]


def test_the_example_with_workers(project):
    assert faults(project.report("check", "--", PYTHON, EXAMPLES / "workers.py")) == [("duplicate-stream", 10)]
    assert project.report("check", "--", PYTHON, EXAMPLES / "workers.py", "--fixed")["verdict"] == "clean"


@needs("torch")
def test_dataloader_workers(project):
    report = project.expect("""
        import random
        import numpy as np, torch
        class Crops(torch.utils.data.Dataset):
            rng = np.random.default_rng(0)
            def __len__(self):
                return 200
            def __getitem__(self, index):
                fine = np.random.rand() + random.random() + torch.rand(1)
                return fine + self.rng.random()  # <- duplicate-stream
        torch.manual_seed(0)
        for epoch in range(2):
            next(iter(torch.utils.data.DataLoader(Crops(), 4, num_workers=2, multiprocessing_context="fork")))
    """)
    assert {"dataloader-worker-0", "dataloader-worker-0#2"} <= set(report["findings"][0]["processes"])


@needs("torch")
def test_dataloader_workers_descend_from_an_unseeded_torch(project):
    project.expect("""
        import numpy as np, torch
        class Noise(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return np.random.rand()
        list(torch.utils.data.DataLoader(Noise(), num_workers=2, multiprocessing_context="fork"))  # <- unseeded
    """)


def without_network(command):
    """`command` in a network namespace with only loopback: Ray probes an outside address as it starts."""
    wrapped = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*wrapped, "true"]).returncode:
        pytest.skip("cannot make a loopback-only network namespace")
    return [*wrapped, *command]


@needs("torch")
def test_torchrun(project):
    project.write("""
        import numpy as np, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        order = list(torch.utils.data.DistributedSampler(range(8)))
        if dist.get_rank() == 1:
            np.random.rand()
        dist.barrier()
        dist.destroy_process_group()
    """)
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "program.py"]
    report = project.report("check", "--", *without_network(torchrun))
    assert faults(report) == [("unseeded", 7)], report
    assert report["findings"][0]["process"] == "rank-1" and report["reasons"] == []


@needs("ray")
def test_ray_actors_and_tasks(project, tmp_path_factory):
    project.write("""
        import random, time
        import numpy as np, ray
        @ray.remote(num_cpus=0)
        class Sampler:
            def __init__(self, seed):
                self.rng = random.Random(seed)
            def sample(self):
                end = time.time() + 0.2
                while time.time() < end:
                    self.rng.random()
                return np.random.rand()
        @ray.remote
        def task(seed):
            return np.random.default_rng(seed).random()
        ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
                 object_store_memory=100 * 2**20)
        ray.get([task.remote(seed) for seed in range(8)])
        samplers = [Sampler.remote(seed) for seed in range(2)]
        print(ray.get([sampler.sample.remote() for sampler in samplers]))
        ray.shutdown()
    """)
    home = str(tmp_path_factory.mktemp("home"))
    env = {"HOME": home, "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
    report = project.report("check", "--max-runs", "3", "--", *without_network([PYTHON, "program.py"]), env=env)
    assert faults(report) == [("draw-count", 10), ("unseeded", 11)], report
    for finding in report["findings"][:2]:
        assert sorted(finding["processes"]) == ["Sampler[1]", "Sampler[2]"]
        assert finding["site"]["file"] == str(project.folder / "program.py")
    printed = [line for line in report["stderr"].splitlines() if line.startswith("[0.")]
    assert printed[1] != printed[0] == printed[2]  # the third run's actors got the first one's entropy


def test_an_env_class_whose_results_are_watched_can_be_sent_to_workers(project):
    project.expect("""
        import gymnasium as gym
        class Coin(gym.Env):
            action_space = observation_space = gym.spaces.Discrete(2)
            def reset(self, *, seed=None, options=None):
                super().reset(seed=seed)
                return int(self.np_random.integers(2)), {}
        if __name__ == "__main__":
            Coin().reset(seed=0)
            envs = gym.vector.AsyncVectorEnv([lambda: Coin()], context="spawn")
            envs.reset(seed=1), envs.close()
    """)


def test_pickled_generators_that_all_reach_one_worker(project):
    project.expect("""
        import multiprocessing, random
        def task(rng):
            return rng.random()  # <- duplicate-stream
        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                pool.map(task, [random.Random(0)] * 3, 1)
    """)
