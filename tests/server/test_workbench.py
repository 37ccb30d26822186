"""The workbench in a real browser, against real servers."""

import os
import shutil
from contextlib import contextmanager

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

import cbrkit
from cbrkit.server import create_app
from tests.server.conftest import MARKUP, TOKEN
from tests.server.server_process import start_server_process, start_server_thread

TIMEOUT_MILLISECONDS = 60_000

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None and "CI" not in os.environ:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error, a CSP violation or a request to another host."""
    errors = []

    def check_console_message(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")):
            errors.append(request.url)

    page = browser.new_page()
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", check_console_message)
    page.on("request", check_request)
    yield page
    page.close()
    assert not errors


@contextmanager
def serve_mounted_app(engine, **options):
    app = FastAPI()
    app.mount("/cbr", create_app(engine, **options))
    with start_server_thread(app) as url:
        yield f"{url}/cbr"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def submit_form(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    page.keyboard.press("Enter")


def test_solve_reweight_and_correct_survive_restart(config_path, page):
    answer = page.locator(".value")
    case_links = page.locator(".evidence thead .link")
    with start_server_process(config_path) as url:
        page.goto(url)
        submit_form(page, year="2015", miles="far")
        expect(page.get_by_role("alert")).to_have_text("miles: 'far' is not a number")
        submit_form(page, year="2010", miles="150000")
        expect(case_links).to_have_text(["d/1", "c", "f"])
        expect(answer).to_have_text("avoid")

        page.get_by_label("Weight of miles").press("Home")
        expect(case_links).to_have_text(["b", "f", "a"])
        expect(answer).to_have_text("haggle")
        expect(page.get_by_label("Weight of miles")).to_be_focused()
        click_button(page, "Weights as YAML")
        assert "weight: 0" in page.get_by_role("textbox", name="YAML").input_value()
        page.keyboard.press("Escape")

        click_button(page, "Correct")
        submit_form(page, verdict="scrap")
        expect(page.get_by_role("status")).to_contain_text("Learned as case")

    click_button(page, "Solve")
    expect(page.get_by_role("alert")).to_contain_text("The server does not respond")
    with start_server_process(config_path) as url:
        page.goto(url)
        submit_form(page, year="2010", miles="150000")
        expect(answer).to_have_text("scrap")
        expect(page.locator("#status")).to_have_text("7 cases")


def test_review_browse_and_undo_on_phone_in_mounted_app_with_token(config_path, page):
    engine = cbrkit.load(config_path)
    engine.record(engine.solve({"year": 2015, "fuel": MARKUP}), id="ticket")
    page.set_viewport_size({"width": 360, "height": 740})

    def open_view(view, expected_text):
        page.get_by_role("link", name=view).click()
        expect(page.get_by_text(expected_text).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("main img")).to_have_count(0)

    with serve_mounted_app(engine, token=TOKEN) as url:
        page.goto(url)
        submit_form(page, Token="not-the-token")
        expect(page.get_by_text("That token was not accepted")).to_be_visible()
        submit_form(page, Token=TOKEN)
        click_button(page, "Try an example")
        open_view("Ask", MARKUP)
        open_view("Review", MARKUP)
        click_button(page, "Reject")
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        assert engine.recorded("ticket").status == "rejected"

        open_view("Cases", MARKUP)
        click_button(page, "miles")
        expect(page.locator(".list tbody th")).to_have_text(["e", "a", "b", "f", "c", "d/1"])
        click_button(page, "+ Add a filter")
        page.get_by_label("Operator").select_option("lt")
        submit_form(page, Value="2011")
        expect(page.locator(".list tbody th")).to_have_text(["b", "d/1"])
        click_button(page, "Case d/1")
        submit_form(page, year="2019")
        expect(page.locator(".list tbody th")).to_have_text(["b"])

        open_view("History", "case d/1 corrected")
        page.get_by_role("button", name="Undo").first.click()
        expect(page.get_by_text("Undone in step")).to_be_visible()
        assert engine.cases["d/1"].problem["year"] == 2005


def test_every_type_in_form_and_charts_when_read_only(every_type_config, page):
    with serve_mounted_app(cbrkit.load(every_type_config), read_only=True) as url:
        page.goto(url)
        click_button(page, "Try an example")
        expect(page.locator(".value")).to_have_text(["seal", "0"])
        expect(page.locator(".evidence td.query-value + td small")).to_have_text(["100%"] * 17)
        expect(page.get_by_role("button", name="Confirm")).to_have_count(0)
        click_button(page, "What would change it?")
        click_button(page, "Try it")
        expect(page.locator(".value").first).to_have_text("swap")
        page.get_by_role("link", name="Charts").click()
        expect(page.locator(".chart-image img")).to_have_count(6)
        assert page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))")[-1]


def test_misspelt_label_needs_confirmation(config_path, page):
    with serve_mounted_app(cbrkit.load(config_path)) as url:
        page.goto(f"{url}/")
        submit_form(page, fuel="deisel", miles="60000")
        dialog = page.get_by_role("dialog", name="New label")
        expect(dialog).to_contain_text("did you mean 'diesel'?")
        click_button(page, "Cancel")
        expect(page.get_by_role("heading", name="No answer")).to_be_visible()
        click_button(page, "Try again")
        click_button(page, "Use the new label")
        expect(page.locator(".value")).to_be_visible()
        page.goto(f"{url}/#cases")
        expect(page.get_by_role("button", name="Case d/1").last).to_be_visible()


def test_form_takes_the_inputs_of_derived_attributes(page):
    problem = {"age": {"type": "number", "expression": "sold - built"}}
    cases = [{"sold": 2020, "built": 2010, "verdict": "new"}, {"sold": 2020, "built": 1950, "verdict": "old"}]
    with serve_mounted_app(
        cbrkit.load({"problem": problem, "solution": {"verdict": "category"}, "cases": cases})
    ) as url:
        page.goto(f"{url}/")
        submit_form(page, sold="2024", built="1960")
        expect(page.locator(".value")).to_have_text("old")
        expect(page.locator("td.query-value")).to_have_text("from 2024, 1960")
