import hashlib
import os
import shutil
import threading
import weakref
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from support import QUICK, scene

from napari_fewshot import CancelledError, FewshotError, fit, watch
from napari_fewshot.features.device import choose_device
from napari_fewshot.features.dino import Dino
from napari_fewshot.features.pins import PINS
from napari_fewshot.features.weights import find_weights, pinned_digest
from napari_fewshot.methods import METHODS

SMALL = "facebook/dinov2-small"
PICTURE = scene(0)[0]


def tokens(name, **options):
    return Dino(str(name), 56, choose_device("cpu"), **options).encode([PICTURE])[0][0]


@pytest.fixture
def local_folder(tmp_path):
    return shutil.copytree(find_weights(SMALL).path, tmp_path / "my model")


def test_offline_with_a_full_cache_works(monkeypatch):
    cached = find_weights(SMALL)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_weights(SMALL) == cached


def test_offline_with_an_empty_cache_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        FewshotError,
        match=rf"model\.safetensors from https://huggingface\.co/{SMALL}/tree/\w{{40}} into a",
    ):
        fit([scene(0)], "cps", **QUICK | {"sam": SMALL})


def test_a_local_folder_equals_the_hub_name(local_folder):
    torch.testing.assert_close(tokens(local_folder), tokens(SMALL))


def test_truncated_weights_are_named_and_never_served_from_the_cache(local_folder):
    tokens(local_folder)
    os.truncate(local_folder / "model.safetensors", 1_000_000)
    with pytest.raises(FewshotError, match=r"my model are damaged.*Replace them"):
        tokens(local_folder)


def test_an_incomplete_folder_and_the_wrong_model_are_explained(tmp_path):
    with pytest.raises(FewshotError, match=r"lacks config\.json and model\.safetensors"):
        tokens(tmp_path)
    with pytest.raises(FewshotError, match="dinov2, where sam is needed"):
        fit([scene(0)], "cps", **QUICK | {"sam": SMALL})


def test_switching_models_frees_the_earlier_one(local_folder):
    seen = [
        weakref.ref(Dino(str(name), 56, choose_device("cpu")).network)
        for name in [SMALL, local_folder] * 3
    ]
    assert [network() is not None for network in seen] == [False] * 5 + [True]


def test_embeddings_on_disk_survive_the_memory_and_damage(tmp_path):
    from napari_fewshot.features.cache import embeddings

    expected = tokens(SMALL, cache_dir=tmp_path)
    embeddings.clear()
    before = embeddings.computed
    np.testing.assert_array_equal(tokens(SMALL, cache_dir=tmp_path), expected)
    assert embeddings.computed == before
    embeddings.clear()
    os.truncate(next(tmp_path.glob("*.safetensors")), 100)
    np.testing.assert_array_equal(tokens(SMALL, cache_dir=tmp_path), expected)


class StandInHub(BaseHTTPRequestHandler):
    """Its `main` is at commit aaa..., and it has any other commit that is asked for."""

    size = 32_000_000

    def do_HEAD(self):
        revision = self.path.split("/")[-2]
        self.send_response(200)
        for name, value in {
            "X-Repo-Commit": "a" * 40 if revision == "main" else revision,
            "ETag": self.path[-4:],
            "Content-Length": self.size,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(bytes(self.size))

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in_hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            address + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        yield
        server.shutdown()


def test_a_download_shows_progress_and_can_be_cancelled_and_repeated(stand_in_hub):
    seen = []
    with (
        pytest.raises(CancelledError),
        watch(seen.append, cancelled=lambda: any(progress.done for progress in seen)),
    ):
        find_weights("someone/model")
    assert 0 < seen[-1].done < seen[-1].total == 32
    with watch():
        assert (
            find_weights("someone/model").path / "model.safetensors"
        ).stat().st_size == StandInHub.size


def test_a_pinned_model_ignores_a_newer_main_and_another_follows_it(stand_in_hub, monkeypatch):
    for file in ("config.json", "model.safetensors"):
        hf_hub_download(SMALL, file)  # As another program would.
    downloaded = find_weights(SMALL)
    assert downloaded.path.name == PINS[SMALL].commit
    assert find_weights("someone/model").path.name == "a" * 40
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_weights(SMALL) == downloaded


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("on_cuda", [False, True])
def test_every_presets_networks_are_pinned(method, on_cuda):
    networks = METHODS[method].settings().with_preset(on_cuda=on_cuda).networks()
    assert networks
    assert all(pinned_digest(name) for name in networks.values())


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("probe", {"backbone": "a", "sam": "b"}, {"backbone": "a"}),
        ("probe", {"backbone": "a", "sam": "b", "edges": "sam"}, {"backbone": "a", "sam": "b"}),
        ("cps", {"dino": "a", "sam": "b"}, {"dino": "a", "sam": "b"}),
        ("mpa", {"backbone": "a"}, {"backbone": "a"}),
    ],
)
def test_settings_name_only_the_networks_that_they_use(method, options, expected):
    assert METHODS[method].settings.checked(options).networks() == expected


def test_a_copy_of_a_pinned_model_has_the_pinned_digest(local_folder):
    assert find_weights(str(local_folder)).digest == pinned_digest(SMALL)
    assert pinned_digest(str(local_folder)) is None


@pytest.fixture
def hashed_files(monkeypatch):
    names = []
    file_digest = hashlib.file_digest

    def record(file, algorithm):
        names.append(file.name)
        return file_digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", record)
    return names


def test_a_file_is_hashed_once_until_it_changes(tmp_path, hashed_files):
    checkpoint = tmp_path / "tuned.pth"
    for modified, content in enumerate([b"first", b"other"]):
        checkpoint.write_bytes(content)
        os.utime(checkpoint, (modified, modified))
        for _ in range(2):
            assert find_weights(str(checkpoint)).digest == hashlib.sha256(content).hexdigest()
    assert len(hashed_files) == 2


def test_a_file_in_the_hubs_cache_is_not_read_for_its_digest(tmp_path, monkeypatch):
    model = tmp_path / "models--facebook--dinov2-small"
    blob = model / "blobs" / ("b" * 64)
    snapshot = model / "snapshots" / PINS[SMALL].commit
    snapshot.mkdir(parents=True)
    blob.parent.mkdir()
    blob.touch()
    (snapshot / "config.json").touch()
    (snapshot / "model.safetensors").symlink_to(blob)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert find_weights(SMALL).digest == blob.name
