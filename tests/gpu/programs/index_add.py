import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
# fault nondeterministic-reduction: torch.use_deterministic_algorithms(False)
x, groups = torch.randn(1_000_000, 4).to(device), torch.randint(16, (1_000_000,)).to(device)
scale = torch.ones(4, device=device, requires_grad=True)
optimizer = torch.optim.SGD([scale], lr=1e-6)
for _ in range(2):
    sums = torch.zeros(16, 4, device=device).index_add_(0, groups, x * scale)  # here
    optimizer.zero_grad()
    sums.square().mean().backward()
    optimizer.step()
