"""Markup is not read as symbols, and takes no word with it."""

import pytest

from tests.support.text import read, spoken


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("***very*** __bold__ ~~old~~ **un**real", "very bold old unreal"),
        ("| Sync | ❌ | ✔️ |\n| ✅ | ★★☆ | ✅ Free |", "Sync, no, yes yes, two stars, Free"),
        ("| 同步 | ✅ | ❌ |", "同步，是，否"),
        ("Done ✅\n\n✅", "Done"),
        ("Add a <br> tag to the <p> element", "Add a br tag to the p element"),
        ("见原文【2】。", "见原文。"),
        ("So $y = -x$", "So y equals minus x"),
        ("Do:\ni. wash\nii. dry", "Do: one, wash two, dry"),
        ("2*3 and a*b", "two times three and a times b"),
        ("> quoted\n\n---\n\n## Next", "quoted Next"),
        ("- [ ] Buy milk\n- [x] Walk", "Buy milk Walk"),
        ("1\ufe0f\u20e3 Go 🇺🇸 now :)", "one, Go now"),
        ("| A | Cost |\n|:--|--:|\n| Pro | $5 |", "A, Cost Pro, five dollars"),
        ('![a cat](c.png "Cat") and [this](http://a.b/c_(d)) or [that][1]', "a cat and this or that"),
        ("True[^1] and so [2].\n\n[^1]: Mostly.\n[2]: https://a.b", "True and so. Mostly."),
        ("```python\nprint(total)\n```\nUse `torch.Tensor`.", "print total Use torch dot Tensor."),
        ('<p>One<br>two <a href="x.html">link</a><!-- no --></p><script>x()</script>', "One two link"),
        ("A List<String> for <your name>", "A List String for your name"),
        ("Tom &amp; Jo&#39;s&nbsp;cat", "Tom and Jo's cat"),
        (
            r"So $E=mc^2$ and \(\frac{a}{b}\) cost $5",
            "So E equals m c squared and a over b cost five dollars",
        ),
        ("\x1b[32mGreen\x1b[0m light<|im_end|>", "Green light"),
        ("Yes <think>or no</think> indeed", "Yes indeed"),
        ("Yes. <think>cut off in thought", "Yes."),
        ("The <think> tag hides text", "The think tag hides text"),
        ("An [open link and **bold and `code", "An open link and bold and code"),
        (
            "Nice :tada: ==key== 𝐁𝐨𝐥𝐝 5 m<sup>2</sup> if a == b",
            "Nice key Bold five square meters if a equals b",
        ),
        ("```\nnever closed", "never closed"),
        ("so <b and more", "so b and more"),
    ],
)
def test_markup(written, said):
    assert spoken(written) == said


@pytest.mark.parametrize("text", ["", " \n", "...", "😄😄", "---", "** **", "<think>hm</think>", "\0\ud800"])
def test_nothing_to_say_yields_nothing(text):
    assert read([text]) == []


def test_with_markup_off_nothing_is_hidden():
    assert spoken("<think>2 ways</think> *a*", markup=False) == "< think > two ways < think > * a *"
