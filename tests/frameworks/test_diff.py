"""`diff` on PyTorch programs. Every edit here is planted."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from tests.frameworks.conftest import PROGRAMS, TORCHRUN

ATTENTION = """        scores = q @ k.transpose(1, 2) / math.sqrt(WIDTH - 1)
        future = torch.ones(scores.shape[1:], dtype=torch.bool).triu(1)
        x = x + scores.masked_fill(future, -math.inf).softmax(-1) @ v
"""
FUSED = """        q, k, v = q[:, None], k[:, None], v[:, None]
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=(WIDTH - 1) ** -0.5)[:, 0]
"""
STEP = "    loss_of(batch).backward()\n"
HALVES = "    for half in batch.chunk(2):\n        (loss_of(half) / 2).backward()\n"
BY_TOKENS = "    for half in batch.chunk(2):\n        (loss_of(half, 'sum') / (batch[:, 1:] > 0).sum()).backward()\n"
SCALED = """        (loss * 1000).backward()
        for p in model.parameters():
            p.grad /= 1000
"""

# An edit is the old text, the new text, and what it is: a kind, a part of B's line, and a part of the message.
# Edits of the kind "rounding" must give no other cause, and those without a kind none at all.
PAIRS = {
    "three changes behind rounding": (
        "decoder",
        (ATTENTION, FUSED, "rounding"),
        ("eps=1e-5", "eps=1e-6", "computation", "layer_norm", "eps=1e-06"),
        ("F.gelu(", "F.silu(", "computation", "silu", "gelu"),
        ("lr=0.01)", "lr=0.01, betas=(0.9, 0.99))", "computation", "Adam(", "betas=(0.9, 0.99)"),
    ),
    "a draw, data, and a late setting": (
        "classifier",
        ("pixels / 255", "pixels / 256", "data", "pixels / 256", "data"),
        ("model = Net()\n", "spare = torch.randn(3)\nmodel = Net()\n", "draws", "spare", "adds the draw"),
        ("gamma=0.5", "gamma=0.1", "computation", "StepLR", "lr="),
    ),
    "halves": ("decoder", (STEP, HALVES, "computation", "/ 2).backward", "other weights")),
    "by tokens": ("decoder", (STEP, BY_TOKENS, "rounding")),
    "other forms": (
        "decoder",
        ("q @ k.transpose(1, 2) / math.sqrt(WIDTH - 1)", "(q / math.sqrt(WIDTH - 1)) @ k.transpose(1, 2)", "rounding"),
        ("-math.inf", "-1e9"),
        ("x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)", "F.rms_norm(x, (WIDTH,), eps=1e-6)"),
        ("lr=0.01)", "lr=0.01, fused=True)", "rounding"),
    ),
    "a change behind forms that cancel": (
        "decoder",
        ("q @ k.transpose(1, 2) / math.sqrt(WIDTH - 1)", "(q / math.sqrt(WIDTH - 1)) @ k.transpose(1, 2)", "rounding"),
        ("+ 1e-6)", "+ 1e-2)", "computation", "rsqrt", "0.01"),
        ("return x + self.down", "return self.down", "computation", "return self.down", "leaves out add"),
    ),
    "other slices": (
        "decoder",
        ("self.k(h), self.v(h)", "self.k(h), self.v(x)", "computation", "self.v(x)", "reads the result"),
        (".triu(1)", ".triu(2)", "computation", "triu", "diagonal=2"),
    ),
    "autocast": (
        "decoder",
        (STEP, "    with torch.autocast('cpu'):\n        loss = loss_of(batch)\n    loss.backward()\n", "rounding"),
    ),
    "late change": (
        "decoder",
        (
            STEP,
            "    (loss_of(batch) * 2 if step == 4 else loss_of(batch)).backward()\n",
            "computation",
            "* 2",
            "adds mul",
        ),
        (ATTENTION, FUSED, "rounding"),
    ),
    "seed": ("classifier", ("manual_seed(0)", "manual_seed(1)", "draws", "manual_seed", "seed is 1")),
    "dropout and clipping": (
        "classifier",
        ("x, 0.1,", "x, 0.3,", "computation", "dropout", "p=0.7"),
        ("parameters(), 0.5)", "parameters(), 0.1)", "computation", "clip_grad", "0.1"),
    ),
    "no dropout": ("classifier", ("F.dropout(x, 0.1, self.training)", "x", "computation", "self.mixer", "leaves out")),
    "detach": ("classifier", ("self.mixer(x)", "self.mixer(x.detach())", "computation", "detach", "gradient stops")),
    "gradients kept": ("classifier", ("optimizer.zero_grad()", "pass", "computation", "backward", "step before")),
    "no evaluation mode": (
        "classifier",
        ("model.eval()", "pass", "computation", "self.norm(", "training=True"),
        ("x, 0.1, self.training", "x, 0.1, training=self.training", "computation", "dropout", "adds"),
    ),
    "no shuffle": ("classifier", ("shuffle=True", "shuffle=False", "draws", "DataLoader(", "B's does not")),
    "batch size": ("classifier", ("batch_size=8", "batch_size=16", "data", "DataLoader(", "16 rows")),
    "batch size by hand": ("decoder", ("split(8)", "split(10)", "data", "split(10)", "[10, 8]")),
    "width": (
        "decoder",
        (
            "2 * WIDTH)\n        self.down = nn.Linear(2",
            "3 * WIDTH)\n        self.down = nn.Linear(3",
            "draws",
            "self.up =",
            "[48, 16]",
        ),
    ),
    "statistics and initial weights": (
        "classifier",
        ("BatchNorm2d(4)", "BatchNorm2d(4, momentum=0.01)", "computation", "BatchNorm2d(", "momentum=0.01"),
        ("model = Net()\n", "model = Net()\nnn.init.zeros_(model.head.bias)\n", "computation", "zeros_", "zero"),
    ),
    "an unused layer": (
        "classifier",
        (
            "        self.mixer =",
            "        self.spare = nn.Linear(16, 16)\n        self.mixer =",
            "draws",
            "spare",
            "adds",
        ),
    ),
    "pooling and the optimizer": (
        "classifier",
        ("max_pool2d", "avg_pool2d", "computation", "avg_pool2d", "max_pool2d"),
        ("AdamW", "Adam", "computation", "Adam(", "Adam"),
    ),
    "a scaled loss and another layout": (
        "classifier",
        ("        loss.backward()\n", SCALED, "rounding"),
        ("model = Net()", "model = Net().to(memory_format=torch.channels_last)"),
    ),
    "only the evaluation": (
        "classifier",
        (
            "score = F.cross_entropy(model(x), y)",
            "score = F.cross_entropy(model(x), y, reduction='sum')",
            "computation",
            "score",
            "reduction",
        ),
    ),
    "workers, and updates by hand": (
        "recurrent",
        ("* 0.3 +", "* 0.4 +", "data", "torch.sin", "worker"),
        ("states[:, -1]", "states[:, -2]", "computation", "states[:, -2]", "index=-2"),
        ("0.1 * parameter", "0.2 * parameter", "computation", "parameter -=", "0.2"),
    ),
    "layers that are edited where they are made": (
        "layered",
        ("LayerNorm(12)", "LayerNorm(12, eps=1e-2)", "computation", "LayerNorm(", "eps=0.01"),
        ("nn.ReLU()", "nn.SiLU()", "computation", "SiLU(", "silu"),
        ("CrossEntropyLoss()", "CrossEntropyLoss(label_smoothing=0.1)", "computation", "label_smoothing", "adds"),
    ),
    "a layer left out behind a changed one": (
        "layered",
        ("LayerNorm(12)", "LayerNorm(12, eps=1e-2)", "computation", "LayerNorm(", "eps=0.01"),
        ("    nn.ReLU(),\n", "", "computation", "", "leaves out relu"),
    ),
    "an op on a drawn input": ("layered", ("inputs / 3 * 2", "inputs * 2", "computation", "* 2", "leaves out div")),
    "a group that the program keeps": ("layered", ('["lr"] = 0.05', '["lr"] = 0.01', "computation", "SGD(", "lr=0.01")),
    "under a trainer": (
        "trainer",
        ("nn.ReLU()", "nn.ELU()", "computation", "nn.ELU(", "elu"),
        ("momentum=0.9", "momentum=0.8", "computation", "SGD(", "momentum=0.8"),
    ),
}
QUICK = ("three changes behind rounding",)


def write_versions(folder, program, edits):
    source = (PROGRAMS / "versions" / f"{program}.py").read_text()
    (folder / "a.py").write_text(source)
    for old, new, *_ in edits:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    source = "# Every line has moved.\n" + source.replace("model", "network")
    (folder / "b.py").write_text(source)
    return source.splitlines()


def real_causes(report):
    return [cause for cause in report["causes"] if cause["kind"] != "rounding"]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in PAIRS]
)
def test_each_edit_is_one_cause(samebits, tmp_path, name):
    program, *edits = PAIRS[name]
    lines = write_versions(tmp_path, program, edits)
    expected = [edit[2:] for edit in edits if edit[2:] and edit[2] != "rounding"]
    report = samebits.json("diff", "--allow-rounding", "a.py", "b.py")
    found = [(cause["kind"], lines[cause["location"]["line"] - 1], cause["message"]) for cause in real_causes(report)]
    assert report["verdict"] == "different"
    assert report["only_rounding"] == (not expected), report
    assert len(found) == len(expected), found
    for kind, in_line, in_message in expected:
        assert any(kind == a and in_line in b and in_message in c for a, b, c in found), found


@pytest.mark.slow
def test_rounding_does_not_cover_a_score_that_the_host_computes(samebits, tmp_path):
    rounding = ("inputs / 3 * 2", "inputs * (2 / 3)")
    write_versions(tmp_path, "layered", [rounding])
    (cause,) = samebits.json("diff", "--allow-rounding", "a.py", "b.py", status=0)["causes"]
    assert cause["message"] == "B computes mul, where A computes div and mul"
    write_versions(tmp_path, "layered", [rounding, ("max(scores)", "min(scores)")])
    (gap,) = samebits.json("diff", "--allow-rounding", "a.py", "b.py", status=1)["not_checked"]
    assert "far more than the weights" in gap["why"]


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "lines"), [("by-tokens", []), ("by-ranks", [24])])
def test_one_rank_against_two(samebits, tmp_path, weights, lines):
    shutil.copy(PROGRAMS / "versions/sharded.py", tmp_path)
    commands = ["--command", "python sharded.py by-ranks", "--command", f"{' '.join(TORCHRUN)} sharded.py {weights}"]
    report = samebits.json("diff", "--allow-rounding", *commands, status=len(lines))
    assert [cause["location"]["line"] for cause in real_causes(report)] == lines
    assert any("on each of 2 ranks" in cause["message"] for cause in report["causes"])


@pytest.mark.slow
def test_an_upgrade_is_named(samebits, tmp_path, tmp_path_factory):
    """Release 4.40 of transformers writes GPT-2's attention out, and later ones call PyTorch's fused op."""
    older = tmp_path_factory.mktemp("older")
    subprocess.run([sys.executable, "-m", "venv", older], check=True)
    (next(older.glob("lib/*/site-packages")) / "frameworks.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([older / "bin/pip", "install", "--quiet", "transformers==4.40.2"], check=True)
    shutil.copy(PROGRAMS / "versions/gpt2.py", tmp_path)
    pythons = ["--python", older / "bin/python", "--python", sys.executable]
    report = samebits.json("diff", "--allow-rounding", *pythons, "gpt2.py", status=0)
    cause = next(cause for cause in report["causes"] if "scaled_dot_product" in cause["message"])
    assert (cause["module"], cause["location"]["line"]) == ("transformer.h.0.attn", 12)
    assert "where A has 4.40.2" in cause["message"]
    assert "/transformers/" in cause["related"][0]["file"]
