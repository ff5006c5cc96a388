import torch
from transformers import GPT2Config, GPT2LMHeadModel

dropouts = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_positions=16, n_embd=24, n_layer=2, n_head=2, **dropouts))
torch.manual_seed(0)
for _, parameter in sorted(model.named_parameters()):
    torch.nn.init.normal_(parameter, std=0.3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for tokens in torch.randint(50, (4, 3, 12)):
    optimizer.zero_grad()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
