"""The exact versions of the hub models that the presets use.

A model's owner can change its weights at any time, and a segmenter fitted on the earlier ones
would then give nonsense. To pin a model, ask the hub for the headers of
`https://huggingface.co/NAME/resolve/main/model.safetensors`: they hold the commit and the digest.
"""

from typing import NamedTuple


class Pin(NamedTuple):
    """One version of a hub model."""

    commit: str
    digest: str
    """The SHA-256 of its `model.safetensors`."""


PINS = {
    "facebook/dinov2-small": Pin(
        commit="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        digest="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-large": Pin(
        commit="47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        digest="399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
    ),
    "facebook/dinov2-with-registers-small": Pin(
        commit="0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
        digest="78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7",
    ),
    "facebook/dinov2-with-registers-base": Pin(
        commit="a1d738ccfa7ae170945f210395d99dde8adb1805",
        digest="7a6f7b3b9fa4b8732e707476a03cd6cdce210048582f21aafb7991c17d98e362",
    ),
    "facebook/sam-vit-base": Pin(
        commit="70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
        digest="892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579",
    ),
    "facebook/sam-vit-huge": Pin(
        commit="87aecf0df4ce6b30cd7de76e87673c49644bdf67",
        digest="edfb0462392541fca9af44ff039bfb32dbd0c939997f3abb77a26e23af7afd7c",
    ),
    "facebook/sam2.1-hiera-tiny": Pin(
        commit="de431c4043854a71d8101e17995dfe596bf101a5",
        digest="48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
    "facebook/sam2.1-hiera-small": Pin(
        commit="ee5bba1d82bb8749febdf90f45e84b687142ba03",
        digest="0a4067b11ce1e23d5229203f11c718a823060d15a4b23fa2372a7d4b77cbbc60",
    ),
    "timm/resnet50.tv_in1k": Pin(
        commit="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        digest="5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
}
