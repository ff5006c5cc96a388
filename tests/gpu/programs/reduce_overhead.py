import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)).cuda()
compiled = torch.compile(model, mode="reduce-overhead")
optimizer = torch.optim.Adam(model.parameters())
x = torch.randn(4096, 8, device="cuda")
for _ in range(4):
    optimizer.zero_grad()
    output = compiled(x)
    copy = output.detach().to("cpu", non_blocking=True)
    (output - x[:, :1]).square().mean().backward()
    optimizer.step()
    torch.cuda.synchronize()
    print(copy.sum().item())
