import torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Dropout(0.5), torch.nn.Linear(32, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters(), capturable=True)
x = torch.randn(32, 8, device="cuda")


def step():
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    optimizer.step()
    return loss


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    step()
torch.cuda.current_stream().wait_stream(side)
optimizer.zero_grad()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = step()
for _ in range(4):
    # fault repeated-sample: torch.cuda.manual_seed(1)
    graph.replay()  # here
    print(loss.item())
