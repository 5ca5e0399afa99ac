"""Image files that a sample names."""

import pytest

pytestmark = pytest.mark.in_process

PNG = b"\x89PNG\r\n\x1a\n"


def asking_about(image):
    content = [{"type": "image_url", "image_url": image}]
    return [{"input": [{"role": "user", "content": content}], "ideal": "x"}]


def test_an_images_type_comes_from_its_content(evals, server):
    evals.write("a.png", b"\xff\xd8\xff\xe0 a JPEG")
    evals(evals.samples(asking_about("a.png")))
    assert "data:image/jpeg;base64," in server.requests[0].text


@pytest.mark.parametrize(
    ("image", "start", "size", "phrase"),
    [
        ("b.png", PNG, 8, "there is no image"),
        ("a.png", b"text", 4, "not a PNG, JPEG, GIF or WebP"),
        ("a.png", b"version https://git-lfs", 99, "git lfs pull"),
        ("a.png", PNG, 20 * 2**20 + 1, "limit of 20 MB"),
        ("a\0.png", PNG, 8, "image"),
        ("s3://bucket/a.png", PNG, 8, "needs an http(s) URL"),
        ({"path": "a.png"}, PNG, 8, '"url": PATH or URL'),
    ],
)
def test_a_bad_image_is_refused(evals, image, start, size, phrase):
    evals.write("a.png", start.ljust(size))
    evals.refuses(evals.samples(asking_about(image)), "samples.jsonl, line 1", phrase)


def test_images_of_one_name_in_two_folders_are_hashed_apart(evals):
    for folder in "one", "two":
        evals.write(f"d/{folder}/1.png", PNG + folder.encode())
        evals.write(f"d/{folder}/q.jsonl", asking_about("1.png"))
    run = evals("model=m eval=match eval.args.samples_jsonl=d").run
    (evals.path / "moved").mkdir()
    (evals.path / "d").rename(evals.path / "moved/d")
    evals.path /= "moved"
    evals(f"rerun={run}")
    evals.write("d/one/1.png", PNG + b"two")
    evals.refuses(f"rerun={run}", "one/1.png has changed")
