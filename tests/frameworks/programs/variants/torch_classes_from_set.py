"""Class numbers come from a set, far from the line that makes a tensor of them. Another set's order is harmless."""

import torch
import toy


class Animals(torch.utils.data.Dataset):
    def __init__(self, names):
        self.names, self.x = names, toy.data(len(names))[0]
        self.initials = list({name[0] for name in names})
        self.initials.sort()
        self.classes = sorted(set(names))
        # fault unstable-input: self.classes = list(set(names))

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return self.x[index], self.classes.index(self.names[index]) % 2


torch.manual_seed(0)
loader = torch.utils.data.DataLoader(Animals(["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"] * 2), 8)
network, optimizer = toy.model()
for x, y in loader:
    toy.step(network, optimizer, x, y)
