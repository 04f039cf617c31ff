"""Starts Claude Code through its SDK for Python: launch_agent.py EXECUTABLE DIRECTORY PROMPT."""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, query


async def main(executable: str, directory: str, prompt: str) -> None:
    options = ClaudeAgentOptions(cli_path=executable, cwd=directory, allowed_tools=["Bash"])
    async for message in query(prompt=prompt, options=options):
        print(message)


asyncio.run(main(*sys.argv[1:]))
