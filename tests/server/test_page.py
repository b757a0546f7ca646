import shutil

import keras
import pytest
from keras import ops
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import keras_vqa

COLOUR = "What colour is the square?"
IN_VIEW = """element => {
  const box = element.getBoundingClientRect();
  return scrollY === 0 && box.height > 0 && box.bottom <= innerHeight && box.right <= innerWidth;
}"""


@pytest.fixture(scope="module")
def browser():
    """One for all these tests: starting it takes longer than most of them."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """As the suite's own, in that browser."""
    with browser.new_page(viewport={"width": 360, "height": 720}) as opened:
        trouble = []
        opened.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        opened.on("pageerror", lambda error: trouble.append(error))
        yield opened
    assert trouble == []


class Visitor:
    """Uses the page by its labels, and keeps the questions that it sends."""

    def __init__(self, page, url):
        self.page, self.url, self.requests = page, str(url), []
        self.status, self.error = page.get_by_role("status"), page.get_by_role("alert")
        self.question, self.picker = (
            page.get_by_label("Question", exact=True),
            page.get_by_label("Choose a"),
        )
        self.choices = page.get_by_label("Choices, one")
        self.button = page.get_by_role("button", name="Ask", exact=True)
        page.on("request", lambda request: self.requests.append(request))
        page.goto(self.url, wait_until="domcontentloaded")
        page.wait_for_function("() => model.status")

    @property
    def posts(self):
        return [request.post_data_json for request in self.requests if request.method == "POST"]

    def choose(self, path):
        self.picker.set_input_files(path)
        expect(self.status).to_have_text(f"{path.name} is ready.")

    def ask(self, question):
        self.question.fill(question)
        self.question.press("Enter")

    def answer(self, question):
        self.ask(question)
        return self.status.locator("b").inner_text()

    def hold_replies(self):
        """Requests wait in the list that this returns, until the test lets them go."""
        held = []
        self.page.route("**/ask", lambda route: held.append(route))
        return held

    def wait_until(self, condition):
        for _ in range(1000):
            if condition():
                return
            self.page.wait_for_timeout(10)
        pytest.fail("The page never did it.")


@pytest.fixture
def visitor(page, client):
    return Visitor(page, client.base_url)


@pytest.fixture
def photo(shapes):
    """Red, green, blue and yellow squares are 0 to 3."""
    return lambda number: shapes / "photos" / f"photo{number}.png"


def test_the_page_works_by_keyboard_on_a_phone_and_text_stays_text(visitor, photo, page):
    visitor.button.press("Enter")
    expect(visitor.error).to_have_text("Error: Choose a photo first.")
    expect(visitor.picker).to_be_focused()
    visitor.choose(photo(3))
    for question in ("Where is it?", "What colour is the square <script>alert(1)</script>"):
        page.keyboard.type(question)
        page.keyboard.press("Enter")
        expect(visitor.status).to_contain_text(question)
        expect(visitor.status.locator("b")).to_be_visible()
    assert visitor.status.locator("b").inner_text() == "<script>"
    expect(page.locator("#earlier li")).to_contain_text("Where is it? top left")
    drawn = page.get_by_alt_text("where the model looked")
    assert drawn.evaluate("i => i.decode().then(() => i.naturalWidth)") == 480
    expect(page.locator("figcaption").last).to_contain_text("Attention: ")
    assert ["image" in post for post in visitor.posts] == [True, False]
    assert all(r.url.startswith((visitor.url, "data:")) for r in visitor.requests)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_newcomer_sees_what_can_be_asked_and_when_to_doubt(visitor, photo, page, photo_run):
    visitor.choose(photo(1))
    expect(page.get_by_text("Its commonest answers")).to_contain_text("green")
    page.get_by_role("button", name=COLOUR).click()
    expect(visitor.status).to_contain_text("green (")
    expect(visitor.status).to_contain_text("confident")
    strange = "Whose zebra is juggling?"
    visitor.ask(strange)
    expect(visitor.status).to_contain_text("not sure")
    warnings = photo_run.ask(photo(1), strange).warnings
    assert visitor.status.locator("li").all_inner_texts() == warnings != []


def test_choices_in_force_show_and_can_be_cleared(visitor, photo, page):
    visitor.choose(photo(0))
    page.get_by_text("Give choices").click()
    visitor.choices.fill("red")
    visitor.ask(COLOUR)
    expect(visitor.error).to_have_text("Error: Give 2 to 20 choices, one on each line.")
    visitor.choices.fill("red\nblue")
    page.locator("summary").click()
    visitor.choose(photo(1))
    expect(visitor.choices).to_be_hidden()
    expect(page.get_by_text("Choosing among: red, blue")).to_be_visible()
    assert visitor.answer(COLOUR) in ("red", "blue")
    page.get_by_role("button", name="Clear choices").click()
    expect(page.get_by_text("Give choices")).to_be_visible()
    visitor.ask(COLOUR)
    expect(visitor.status.locator("b")).to_have_text("green")


def test_the_answer_is_about_the_file_as_it_was_last_chosen(visitor, photo, page, tmp_path):
    file = tmp_path / "mine.png"
    for number, colour in enumerate(("red", "green")):
        shutil.copy(photo(number), file)
        visitor.choose(file)
        assert visitor.picker.input_value() == ""  # Else a browser ignores the same file.
        assert visitor.answer(COLOUR) == colour
    page.goto(f"{visitor.url}/health")
    page.go_back()
    assert visitor.picker.input_value() == ""
    for clear in (page.get_by_text("Remove").click, lambda: visitor.picker.set_input_files([])):
        visitor.choose(file)
        clear()
        expect(page.get_by_alt_text("The chosen photo")).to_have_count(0)
        visitor.ask(COLOUR)
        expect(visitor.error).to_contain_text("Choose a photo first.")


def test_a_reply_disturbs_nothing_that_came_after_its_question(visitor, photo, page):
    visitor.choose(photo(2))
    held = visitor.hold_replies()
    visitor.question.fill(COLOUR)
    visitor.button.dblclick()
    visitor.wait_until(lambda: held)
    visitor.question.fill("Where")
    held[0].continue_()
    expect(visitor.status.locator("b")).to_have_text("blue")
    page.keyboard.type(" is it?")
    assert (visitor.question.input_value(), len(visitor.posts)) == ("Where is it?", 1)

    page.keyboard.press("Enter")
    visitor.wait_until(lambda: len(held) == 2)
    visitor.choose(photo(1))
    held[1].fulfill(status=400, json={"detail": "About the previous photo."})
    visitor.ask("Where is it?")
    visitor.wait_until(lambda: len(held) == 3)
    visitor.ask(COLOUR)
    visitor.wait_until(lambda: len(held) == 4)
    held[3].continue_()
    expect(visitor.status.locator("b")).to_have_text("green")
    held[2].continue_()
    page.wait_for_timeout(200)
    assert (visitor.status.locator("b").inner_text(), visitor.error.inner_text()) == ("green", "")


def test_photo_map_and_answer_or_error_are_in_view_together(visitor, photo, page, tmp_path):
    for size in ((1600, 1200), (900, 1600)):
        Image.open(photo(1)).resize(size).save(tmp_path / "large.jpg")
        for width, height in ((390, 720), (1366, 657)):
            page.set_viewport_size({"width": width, "height": height})
            visitor.choose(tmp_path / "large.jpg")
            visitor.ask(" ")
            expect(visitor.error).to_contain_text("Type a question.")
            assert visitor.error.evaluate(IN_VIEW)
            visitor.answer(COLOUR)
            for picture in page.locator("img").all():
                picture.evaluate("image => image.decode()")
            shown = page.locator("img, #result").all()
            assert [each.evaluate(IN_VIEW) for each in shown] == [True] * 3
            assert " 0%" not in page.inner_text("#result")


def test_each_failure_looks_like_one_and_gives_a_next_step(visitor, photo, page, tmp_path):
    for name in ("notes.txt", "notes.jpg"):
        (tmp_path / name).write_text("Not a photo")
        visitor.picker.set_input_files(tmp_path / name)
        expect(visitor.error).to_contain_text(f"{name} is not a photo that can be read. Choose a")
        expect(visitor.status).to_have_text("")
    visitor.choose(photo(0))
    page.clock.install()
    held = visitor.hold_replies()
    busy = {"detail": "The server is busy. Ask again in a moment."}
    for number, (outcome, message) in enumerate(
        [
            (lambda route: route.fulfill(status=503, json=busy), busy["detail"]),
            (lambda route: route.fulfill(status=502, body="<html>"), "(status 502). Ask again"),
            (lambda route: route.abort(), "cannot be reached. Check that it is running"),
            (lambda route: page.clock.fast_forward(31_000), "No answer came in 30 seconds. Check"),
        ]
    ):
        visitor.ask(COLOUR)
        visitor.wait_until(lambda: len(held) > number)  # noqa: B023
        outcome(held[number])
        expect(visitor.error).to_contain_text(message)
        expect(visitor.status).to_have_text("")


def test_a_multiple_choice_model_asks_for_choices_and_shows_its_word_attention(
    page, serving, photo, shapes, photo_run, tmp_path
):
    features = photo_run.open_features(
        keras_vqa.read_questions(shapes / "choices.csv"), shapes / "photos", None
    )
    preprocessor = keras_vqa.Preprocessor.from_questions(shapes / "choices.csv", features=features)
    inputs = preprocessor.inputs("tokens", "choices")
    outputs = {  # The choice with the most words wins.
        "logits": 9.0 * ops.sum(ops.cast(inputs["choices"] > 0, "float32"), axis=-1),
        "word_attention": ops.cast(inputs["tokens"] > 0, "float32") / 4,
    }
    keras_vqa.save(tmp_path / "run", keras.Model(inputs, outputs), preprocessor)
    with serving(keras_vqa.load(tmp_path / "run", compiled=False)) as client:
        visitor = Visitor(page, client.base_url)
        expect(visitor.choices).to_be_visible()
        visitor.choose(photo(0))
        visitor.ask("Where is the square?")
        expect(visitor.error).to_contain_text("Give 2 to 20 choices")
        visitor.choices.fill("red\ntop left")
        assert visitor.answer("Where is the square?") == "top left"
        expect(page.get_by_text("on each word")).to_contain_text("where 25%, is 25%, the 25%")
        expect(page.get_by_alt_text("where the model looked")).to_have_count(0)
