# shellcheck shell=bash
needs() { need_debian elixir; }
project() {
  mkdir lib
  echo 'defmodule App.MixProject do use Mix.Project; def project, do: [app: :app, version: "1.0.0"] end' > mix.exs
  echo 'defmodule App do def answer, do: 6 * 7 end' > lib/app.ex
}
job() { mix run -e 'File.write!("answer", "#{App.answer()}")'; }
closed() { echo .hex/hex.config .mix/archives/a; }
