"""What real frameworks write during an audit does not reach the user's files."""

SAVES_BEST = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    x = torch.randn(64, 4)
    log = open("loss.csv", "w")
    for step in range(300):
        optimizer.zero_grad()
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        loss.backward()
        optimizer.step()
        log.write(f"{step},{loss.item()}\\n")
        torch.save({"step": step, "model": model.state_dict()}, "best.pt")
        assert torch.load("best.pt")["step"] == step
"""


def test_a_short_audit_keeps_a_finished_checkpoint_and_its_log(samebits, scenario, tmp_path):
    scenario(SAVES_BEST, "train.py")
    (tmp_path / "best.pt").write_text("the result of a week")
    (tmp_path / "loss.csv").write_text("299,0.001\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    samebits.audit("--max-steps", 5, "--vary", "none", "train.py", status=0)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
