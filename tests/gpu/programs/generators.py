import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Dropout(0.2), torch.nn.Linear(256, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())
noise = torch.Generator(device=device).manual_seed(1)
for _ in range(4):
    # fault repeated-sample: noise.manual_seed(1)
    x = torch.randn(256, 64, device=device, generator=noise)  # here
    loss = (model(x) - x[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
