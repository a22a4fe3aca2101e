/**
 * Each script passes the words up to the cursor to `hnx-tap __complete`, which prints the completion's kind and then one
 * `value<TAB>description` line per candidate. For `--flag=value`, a candidate is only the value. A description can be a
 * session's title, so no script may expand or evaluate that output, as `compgen -W` and `eval` do.
 */

const BASH_SCRIPT = `# bash completion for hnx-tap
_hnx_tap() {
  local word kind value description index words=() descriptions=()
  # bash splits --flag=value into three words.
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || words+=("$word")
  done
  COMPREPLY=()
  {
    IFS= read -r kind
    while IFS=$'\\t' read -r value description; do
      COMPREPLY+=("$value")
      descriptions+=("$description")
    done
  } < <(command hnx-tap __complete -- "\${words[@]}" "\${COMP_WORDS[COMP_CWORD]#=}" 2>/dev/null)
  case $kind in
    files) compopt -o default 2>/dev/null ;;
    directories) compopt -o dirnames 2>/dev/null ;;
  esac
  # With COMP_TYPE 63, readline lists the candidates and inserts none.
  if [[ \${COMP_TYPE-} == 63 && \${#COMPREPLY[@]} -gt 1 ]]; then
    for index in "\${!COMPREPLY[@]}"; do
      COMPREPLY[index]+=\${descriptions[index]:+  (\${descriptions[index]})}
    done
  fi
  return 0
}
complete -F _hnx_tap hnx-tap
`;

const ZSH_SCRIPT = `#compdef hnx-tap
_hnx_tap() {
  local -a lines candidates
  local line
  lines=("\${(@f)$(command hnx-tap __complete -- "\${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  compset -P 1 '--*='
  case $lines[1] in
    files) _files ;;
    directories) _files -/ ;;
    values)
      for line in "\${(@)lines[2,-1]}"; do
        line=\${\${line%$'\\t'}//\\\\/\\\\\\\\}
        candidates+=("\${line/$'\\t'/:}")
      done
      _describe -V hnx-tap candidates
      ;;
  esac
}
if [[ $funcstack[1] == _hnx-tap ]]; then _hnx_tap "$@"; else compdef _hnx_tap hnx-tap; fi
`;

const FISH_SCRIPT = `# fish completion for hnx-tap
function __hnx_tap_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (command hnx-tap __complete -- $words[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$current")
    set -l value (string replace -r -- '^--[^=]+=' '' "$current")
    set -l candidates $lines[2..]
    switch "$lines[1]"
        case files
            set candidates (__fish_complete_path "$value")
        case directories
            set candidates (__fish_complete_path "$value" | string match -er '/(\\t|$)')
    end
    string join \\n -- "$flag"$candidates
end
complete -c hnx-tap -e
complete -c hnx-tap -f -k -a '(__hnx_tap_complete)'
`;

export const COMPLETION_SCRIPTS = { bash: BASH_SCRIPT, zsh: ZSH_SCRIPT, fish: FISH_SCRIPT };
