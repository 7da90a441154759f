"""Checks of real trainers and experiment trackers. `scripts/test-libraries` has those; a test skips without its own."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trees
from helpers import NO_SEARCH, PYTHON, needs

TRAINER = """
import os, torch, transformers
from transformers.trainer_utils import get_last_checkpoint
transformers.set_seed(0)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=1))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(20, (16, 6))]
steps = int(os.environ["STEPS"])
options = transformers.TrainingArguments("out", max_steps=steps, save_steps=2, save_total_limit=1, use_cpu=True)
last = get_last_checkpoint("out") if os.path.isdir("out") else None
print(transformers.Trainer(model, options, train_dataset=rows).train(resume_from_checkpoint=last).training_loss)
"""
LIGHTNING_MODEL = """
import lightning, torch
lightning.seed_everything(0)

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    def training_step(self, batch):
        self.log("loss", loss := self.net(batch).pow(2).mean())
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
"""
LIGHTNING = f"""{LIGHTNING_MODEL}
trainer = lightning.Trainer(max_epochs=2, log_every_n_steps=1)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(16, 4), 4, shuffle=True))
print(trainer.logger.log_dir)
"""


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(TRAINER, marks=[needs("transformers"), needs("accelerate")], id="Trainer"),
        pytest.param(LIGHTNING, marks=needs("lightning"), id="Lightning"),
    ],
)
def test_a_trainer_that_has_run_here_before(project, source):
    assert project.python(project.write(source), env={"STEPS": "2"}).returncode == 0
    before = trees.snapshot(project.folder)
    report = project.report("check", "--", PYTHON, "program.py", env={"STEPS": "6"})
    assert (report["verdict"], len(report["runs"])) == ("clean", 3), report
    assert report["written"] and trees.snapshot(project.folder) == before


def test_trackers_are_switched_off_after_the_first_run(project):
    names = ["WANDB_MODE", "COMET_AUTO_LOG_DISABLE", "NEPTUNE_MODE", "MLFLOW_TRACKING_URI"]
    source = f"import os\nprint('switches', *map(os.environ.get, {names}))"
    report = project.check(source, *NO_SEARCH, env={"WANDB_MODE": "online", "MLFLOW_TRACKING_URI": "http://tracker"})
    first, second = (line.split()[1:] for line in report["stderr"].splitlines() if line.startswith("switches"))
    assert first == ["online", "None", "None", "http://tracker"]
    assert second[:3] == ["disabled", "true", "offline"] and second[3].startswith(report["runs"][1])


@pytest.fixture
def server():
    """A stand-in for a tracker's server, which lists the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self.path)
            run = {"run_id": "a" * 32, "run_uuid": "a" * 32, "experiment_id": "7", "lifecycle_stage": "active"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"run": {"info": run}, "run_info": run}).encode())

        do_GET = do_POST = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", requests
        listener.shutdown()


@needs("mlflow")
def test_an_mlflow_server_that_the_program_names_gets_one_run(project, server):
    address, requests = server
    report = project.check(
        f"""
        import random, mlflow
        mlflow.set_tracking_uri("{address}")
        with mlflow.start_run(experiment_id="7"):
            mlflow.log_metric("loss", random.Random(0).random())
        """,
        env={"MLFLOW_DISABLE_TELEMETRY": "true"},
    )
    assert report["verdict"] == "clean", report
    assert sum(path.endswith("/runs/create") for path in requests) == 1


@needs("wandb")
def test_wandb_is_off_even_if_the_program_chooses_a_mode(project):
    report = project.check(
        """
        import random, sys, wandb
        run = wandb.init(mode="offline")
        run.log({"loss": random.Random(0).random()})
        print(f"wandb: is off: {run.disabled}", file=sys.stderr)
        print(run.id)
        run.finish()
        """,
        env={"WANDB_ERROR_REPORTING": "false"},
    )
    assert report["verdict"] == "clean", report
    assert re.findall("is off: (True|False)", report["stderr"]) == ["False", "True"]
    assert sorted(os.listdir()) == [".rngtrace", "program.py"]


TRACKERS = {
    "wandb": ('run = wandb.init(mode="offline")', 'wandb.log({{"eval": {{"score": {}}}}})', "run.dir"),
    "mlflow": (
        'mlflow.set_tracking_uri("file:mlruns")',
        'mlflow.log_metric("score", {})',
        "mlflow.get_artifact_uri()[7:]",
    ),
    "comet_ml": ("run = comet_ml.Experiment(disabled=True)", 'run.log_metrics({{"score": {}}})', None),
}
TRACKER_SETTINGS = {
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}


def with_tracker(name, lines):
    header = f"import os, time, numpy, {name}\n{TRACKERS[name][0]}\nwords = {{'alpha', 'beta', 'gamma'}}\n"
    return header + "\n".join(lines)


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs(name)) for name in TRACKERS])
def test_a_number_that_is_only_logged_is_a_result_unless_it_is_a_timing(project, name):
    log = TRACKERS[name][1].format
    timed = ["began = time.time()", "time.sleep(0.01)", log("time.time() - began")]
    report = project.check(with_tracker(name, timed), env=TRACKER_SETTINGS)
    assert report["verdict"] == "clean" and "the logged metrics" in report["result"]["compared"], report
    report = project.check(
        with_tracker(name, [log("numpy.float32(ord(list(words)[0][0]))")]), *NO_SEARCH, env=TRACKER_SETTINGS
    )
    assert report["verdict"] != "clean" and "score`" in report["result"]["first_difference"], report


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs(name)) for name in ("wandb", "mlflow")])
@pytest.mark.parametrize("order", ["sorted", "list"])
def test_a_file_that_is_saved_in_a_trackers_folder_is_a_result(project, name, order):
    saving = [
        TRACKERS[name][1].format(1),
        f"os.makedirs(folder := {TRACKERS[name][2]}, exist_ok=True)",
        f"open(folder + '/words.txt', 'w').write(' '.join({order}(words)))",
    ]
    report = project.check(with_tracker(name, saving), *NO_SEARCH, env=TRACKER_SETTINGS)
    assert report["verdict"] == "clean" if order == "sorted" else "words.txt" in report["result"]["first_difference"], (
        report
    )


@needs("lightning")
@pytest.mark.parametrize(
    "logger",
    [
        pytest.param("WandbLogger(offline=True)", marks=needs("wandb")),
        pytest.param("MLFlowLogger(tracking_uri='file:mlruns', log_model=True)", marks=needs("mlflow")),
    ],
)
def test_a_trackers_ids_in_lightnings_bar_and_checkpoint_are_noise(project, logger):
    fit = (
        f"trainer = lightning.Trainer(max_epochs=1, accelerator='cpu', logger=lightning.pytorch.loggers.{logger})\n"
        "trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(8, 4), 4))"
    )
    report = project.check(LIGHTNING_MODEL + fit, env=TRACKER_SETTINGS)
    assert report["verdict"] == "clean" and "the written files" in report["result"]["compared"], report


@needs("comet_ml")
@pytest.mark.parametrize("start", ["comet_ml.Experiment()", "comet_ml.start()"])
def test_comet_is_off_in_the_second_run(project, server, start):
    address, requests = server
    report = project.check(
        f"""
        import os, sys
        if os.environ["RNGTRACE_ATTEMPT"] == "2":
            import comet_ml
            {start}.log_metric("loss", 1)
            print("logged", file=sys.stderr)
        """,
        *NO_SEARCH,
        env={
            "COMET_URL_OVERRIDE": f"{address}/clientlib/",
            "COMET_API_KEY": "none",
            "COMET_ERROR_TRACKING_ENABLE": "0",
        },
    )
    assert "\nlogged\n" in report["stderr"] and requests == [], report["stderr"]


ON_TWO_RANKS = """
import sys, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    def on_fit_start(self):
        if sys.argv[1:]:
            torch.manual_seed(0 + self.global_rank)
    def training_step(self, batch):
        return self.net(batch).pow(2).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

lightning.seed_everything(0)
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp", enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(25, 4), 4, shuffle=True))
"""


@needs("lightning")
def test_the_ranks_of_lightnings_own_launcher_and_the_help_for_them(project):
    project.write(ON_TWO_RANKS)
    loopback = {"MASTER_ADDR": "127.0.0.1"}
    shared, mended = (
        project.report("check", "--", PYTHON, "program.py", *how, env=loopback) for how in ([], ["mended"])
    )
    (finding,) = (each for each in shared["findings"] if each["severity"] != "note")
    assert "the same dropout masks" in finding["message"] and "on_fit_start" in finding["help"]
    assert mended["verdict"] == "clean"


RESUMED_FIT = """
import sys, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 1)
    def training_step(self, batch):
        return self.net(batch).pow(2).mean()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

lightning.seed_everything(0)
epochs, steps, resumes = map(int, sys.argv[1:])
trainer = lightning.Trainer(max_epochs=epochs, max_steps=steps, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(32, 4), 4), ckpt_path="last.ckpt" if resumes else None)
trainer.save_checkpoint("last.ckpt")
"""


@needs("lightning")
@pytest.mark.parametrize(("first", "says"), [("1 -1 0", []), ("2 5 0", ["the place in the data was not restored"])])
def test_a_lightning_resume_is_exact_only_from_the_end_of_an_epoch(project, first, says):
    project.write(RESUMED_FIT)
    report = project.report("check-resume", *(f"{PYTHON} program.py {leg}" for leg in ("2 -1 0", first, "2 -1 1")))
    assert [each["message"].partition(":")[0] for each in report["findings"] if each["severity"] != "note"] == says
    assert report["verdict"] == ("faulty" if says else "clean")
