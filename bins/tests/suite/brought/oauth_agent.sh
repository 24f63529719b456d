# Functions with which a script signs in and refreshes as Claude Code does, and keeps its files.
FILE=~/.claude/.credentials.json
TOKEN_URL=https://platform.claude.com/v1/oauth/token
API=https://api.anthropic.com

# Prints a text field of the JSON on standard input.
field() { sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
access() { field accessToken < $FILE; }
refresh_token() { field refreshToken < $FILE; }
post() { url=$1 body=$2; shift 2; curl -sS --compressed -H 'Content-Type: application/json' -d "$body" "$@" "$url"; }

# Saves the tokens in an answer, or else prints it.
save() {
    case $1 in *refresh_token*) ;; *) echo "$1"; return 1 ;; esac
    mkdir -p ~/.claude
    echo "$1" >> ~/.claude/answers
    printf '{"claudeAiOauth": {"accessToken": "%s", "refreshToken": "%s", "expiresAt": %s000}}\n' \
        "$(echo "$1" | field access_token)" "$(echo "$1" | field refresh_token)" $(($(date +%s) + 3600)) > $FILE.new
    mv $FILE.new $FILE
}
sign_in() { save "$(post $TOKEN_URL "{\"grant_type\": \"authorization_code\", \"code\": \"$1\"}" -i)"; }
ask_refresh() { token=$1; shift; post $TOKEN_URL "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$token\"}" "$@"; }
refresh() { save "$(ask_refresh "${1:-$(refresh_token)}" -i)"; }
revoke() { post $TOKEN_URL/revoke "{\"token\": \"$(refresh_token)\"}" > /dev/null; }

get() { url=$1; shift; curl -sS --compressed -H "Authorization: Bearer $(access)" "$@" "$url"; }
who() { get $API/me; }
control() { curl -sS $API/$1 > /dev/null; }
