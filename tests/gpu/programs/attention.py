from torch.nn.attention import SDPBackend, sdpa_kernel

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
kernel = SDPBackend.MATH
# fault nondeterministic-reduction: kernel = SDPBackend.FLASH_ATTENTION
qkv = torch.randn(3, 2, 4, 2048, 64).to(device).requires_grad_()
optimizer = torch.optim.SGD([qkv], lr=0.1)
for _ in range(2):
    with sdpa_kernel(kernel):
        mixed = torch.nn.functional.scaled_dot_product_attention(*qkv.bfloat16())  # here
    optimizer.zero_grad()
    mixed.float().square().sum().backward()
    optimizer.step()
