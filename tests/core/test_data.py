import hashlib
import io
import threading
import tracemalloc
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mxnet import nd

import d2lib
from d2lib import D2libError, InputError, Vocab
from d2lib.data import downloads
from d2lib.data.files import MAX_FILE_BYTES

SAMPLERS = [d2lib.data_iter_random, d2lib.data_iter_consecutive]


def test_vocab_orders_by_frequency_then_alphabet():
    vocab = Vocab([["b", "c", "c"], ["a", "<unk>", "d", "d"]])
    assert vocab.idx_to_token == ["<unk>", "c", "d", "a", "b"]
    assert vocab[["a", "zebra"]] == [3, vocab.unk] == [3, 0]
    assert vocab.to_tokens(nd.array([[1, 2]])) == [["c", "d"]]


def test_vocab_special_tokens_and_min_freq():
    vocab = Vocab("aab", min_freq=2, use_special_tokens=True)
    assert (vocab.pad, vocab.bos, vocab.eos, vocab.unk) == (0, 1, 2, 3)
    assert (len(vocab), vocab["a"], vocab["b"]) == (5, 4, 3)


@pytest.mark.parametrize("bad", [-1, 3, 0.5])
def test_ids_outside_the_vocabulary(bad):
    with pytest.raises(InputError, match="outside the vocabulary"):
        Vocab("ab").to_tokens([bad])
    with pytest.raises(InputError, match="id"):
        d2lib.to_onehot(nd.array([[bad]]), 3)


def test_to_onehot_is_time_major(ctx):
    first, second = d2lib.to_onehot(nd.array([[0, 1], [2, 0]], ctx), 3)
    assert first.asnumpy().tolist() == [[1, 0, 0], [0, 0, 1]] and second.context == ctx


@pytest.mark.parametrize("sampler", SAMPLERS)
@given(st.integers(1, 4), st.integers(1, 5), st.integers(1, 40))
def test_an_epoch_leaves_out_less_than_a_batch(sampler, batch_size, num_steps, extra):
    size = batch_size * num_steps + extra
    pairs = [(X.asnumpy(), Y.asnumpy()) for X, Y in sampler(range(size), batch_size, num_steps)]
    X, Y = map(np.stack, zip(*pairs))
    assert X.shape[1:] == (batch_size, num_steps)
    assert (Y == X + 1).all() and (np.diff(X) == 1).all()
    assert len(np.unique(X)) == X.size > size - 1 - batch_size * num_steps


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_epochs_together_cover_every_token(sampler, ctx):
    batches = [Y for _ in range(40) for _, Y in sampler(list(range(100)), 3, 7, ctx)]
    assert set(nd.concat(*batches).asnumpy().ravel()) == set(range(1, 100))
    assert batches[0].context == ctx


def test_only_consecutive_batches_continue_each_other():
    def continues(sampler):
        X = nd.concat(*(X for X, _ in sampler(range(200), 3, 7)), dim=1)
        return (np.diff(X.asnumpy()) == 1).all()

    assert [continues(sampler) for sampler in SAMPLERS] == [False, True]


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        ("é a\nb\n".encode("utf-8-sig"), None),
        ("é a\nb\n".encode("utf-8-sig"), "utf-8"),
        ("é a\r\nb\r\n".encode(), None),
        ("é a\rb\r".encode(), None),
        ("é a\r\nb\r\n".encode("utf-16"), "utf-16"),
        ("é a\nb\n".encode("cp1252"), "cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, saved, encoding):
    (tmp_path / "book.txt").write_bytes(saved)
    ids, vocab = d2lib.load_corpus(tmp_path / "book.txt", encoding=encoding)
    assert "".join(vocab.to_tokens(ids)) == "é a\nb\n"


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="200 MB"):
        d2lib.load_corpus("huge.txt")


def test_a_corpus_takes_a_few_bytes_a_character(tmp_path):
    (tmp_path / "long.txt").write_text("abcdefghi\n" * 50_000)
    load = d2lib.load_corpus
    tracemalloc.start()
    load("long.txt")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * 500_000


def test_python_docs_repeats_no_paragraph():
    paragraphs = d2lib.load_text().strip().split("\n\n")
    assert len(paragraphs) == len(set(paragraphs)) > 1000


def test_a_file_in_the_data_folder_is_used_as_it_is(tmp_path, monkeypatch):
    (tmp_path / "timemachine.txt").write_text("The  TIME\n\nMachine, again")
    monkeypatch.setenv("D2LIB_DATA", str(tmp_path))
    ids, vocab = d2lib.load_data_time_machine(17)
    assert "".join(vocab.to_tokens(ids)) == "the time machine,"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves bytes on loopback as the data set `shakespeare`. Returns the served file."""
    (folder := tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")

    def publish(name, content):
        (folder / name).write_bytes(content)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        entry = downloads.Download(
            "play.txt", url, hashlib.sha256(content).hexdigest(), "python-docs"
        )
        monkeypatch.setitem(downloads.DOWNLOADS, "shakespeare", entry)
        return folder / name

    yield publish
    server.shutdown()
    server.server_close()


def test_a_download_is_cached_and_a_damaged_cache_is_replaced(publish, tmp_path):
    served = publish("input.txt", b"To be")
    assert d2lib.load_text("shakespeare") == "To be"
    (tmp_path / "cache" / "play.txt").write_text("damaged")
    assert d2lib.load_text("shakespeare") == "To be"
    served.unlink()
    assert d2lib.load_text("shakespeare") == "To be"


def test_a_zipped_download(publish):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("play.txt", "To be")
    publish("plays.zip", content.getvalue())
    assert d2lib.load_text("shakespeare") == "To be"


def test_a_download_with_the_wrong_hash_is_not_kept(publish, tmp_path):
    publish("input.txt", b"To be").write_bytes(b"Not to be")
    with pytest.raises(D2libError, match="wrong hash"):
        d2lib.load_text("shakespeare")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_failed_download_says_what_to_do(publish):
    publish("input.txt", b"To be").unlink()
    with pytest.raises(D2libError, match="play.txt.*D2LIB_DATA.*python-docs"):
        d2lib.load_text("shakespeare")
