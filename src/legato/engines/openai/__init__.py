"""OpenAI, and any server with its speech route. The model decides between that route and the socket."""

from legato.engines.openai.engine import OpenAIEngine

__all__ = ["OpenAIEngine"]
