import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.Linear(64, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
# fault unseeded-rng: (torch.cuda if device == "cuda" else torch).seed()
for _ in range(4):
    x = torch.randn(256, 64, device=device)  # here
    loss = (model(x) - x[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
