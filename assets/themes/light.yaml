# Each colour is given three times: for true colour, for 256 colours and for 16. "reset" leaves it to the terminal.
text:
  dim: ["#636c76", "242", dark-gray]
  accent: ["#0550ae", "25", blue]
  good: ["#116329", "28", green]
  warn: ["#8a5a00", "130", magenta]
  bad: ["#c21f2b", "160", red]
  key: ["#096b72", "30", blue]
  literal: ["#953800", "94", reset]
  masked: ["#7a3fc9", "91", magenta]
border: ["#b6bec7", "249", dark-gray]
# Plain text on the backgrounds below, which must be readable whatever the terminal's own colours are.
on-tint: ["#1f2328", "234", reset]
selection: ["#d9e7fb", "189", reset]
added: ["#dffbe5", "194", reset]
added-word: ["#9fe8b1", "157", reset]
removed: ["#ffebe9", "224", reset]
removed-word: ["#ffb8b4", "217", reset]
