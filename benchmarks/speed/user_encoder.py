"""The standard job's convolutions as a user's encoder, which gets pixels and no lookup."""

from torch import nn

from substrates_rl import View


class PaperConvolutions(nn.Sequential):
    def __init__(self, view: View) -> None:
        super().__init__(
            nn.Conv2d(view.channels, 16, 8, stride=8),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4),
            nn.ReLU(),
            nn.Flatten(),
        )
