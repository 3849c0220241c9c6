"""The service on the llama.cpp server at LLAMA_BASE_URL, run with `--jinja` and a context under 8,000."""

import os

import openai
import pytest

from agentspaces_django import fleet
from agentspaces_django.models import AllowlistEntry
from agentspaces_django.trust import tokens
from tests.serving.parts import SERVED, text_in

BASE_URL = os.environ.get("LLAMA_BASE_URL")

pytestmark = [SERVED, pytest.mark.slow, pytest.mark.skipif(not BASE_URL, reason="LLAMA_BASE_URL is not set")]


def test_text_tools_errors_and_usage_agree_with_the_server_itself(server, web, user):
    direct = openai.OpenAI(base_url=BASE_URL, api_key="none")
    name = direct.models.list().data[0].id
    AllowlistEntry.objects.create(surface="models", name=name)
    server(settings={"PROVIDERS": {"llama": {"BASE_URL": BASE_URL, "MODELS": [name]}}})
    outsider = openai.OpenAI(base_url=f"http://{web().host}/agentspaces/v1", api_key=tokens.issue(user))
    asked = {"model": name, "temperature": 0, "max_tokens": 24, "extra_body": {"cache_prompt": False}}
    question = [{"role": "user", "content": "What is the capital of France?"}]
    expected = direct.chat.completions.create(**asked, messages=question)

    for client in (fleet.openai(), outsider):
        whole = client.chat.completions.create(**asked, messages=question).choices[0].message.content
        streamed = text_in(client.chat.completions.create(**asked, messages=question, stream=True))
        assert whole == streamed == expected.choices[0].message.content
    used, each = fleet.usage(), expected.usage
    assert (used.input_tokens, used.output_tokens) == (4 * each.prompt_tokens, 4 * each.completion_tokens)

    for client in (fleet.openai(), outsider):
        response = {"model": name, "input": "Say hello.", "max_output_tokens": 16}
        assert client.responses.create(**response).output_text
        *_, last = client.responses.create(**response, stream=True)
        assert last.response.output_text
        for stream in (False, True):
            too_long = [{"role": "user", "content": "tide " * 9000}]
            with pytest.raises(openai.BadRequestError, match="context"):
                client.chat.completions.create(**asked, messages=too_long, stream=stream)

    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    asked |= {"tools": [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]}
    asked |= {"messages": [{"role": "user", "content": "What about Paris?"}], "max_tokens": 64}
    [expected_call, *_] = direct.chat.completions.create(**asked).choices[0].message.tool_calls
    with outsider.chat.completions.stream(**asked) as stream:
        [call, *_] = stream.get_final_completion().choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", expected_call.function.arguments)
