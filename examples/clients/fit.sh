#!/usr/bin/env bash
# Fit a table in one dimension. Needs curl and jq. Usage: fit.sh TABLE.csv
set -euo pipefail
file=${1:?Usage: fit.sh TABLE.csv}
url=${EGM_URL:-http://127.0.0.1:8000}
explain='"\(.code): \(.detail)", (.errors[] | "  \(.pointer // .parameter): \(.detail)")'

call() {
  local body
  if body=$(curl --silent --show-error --fail-with-body -H 'Prefer: wait=30' \
    ${EGM_API_KEY:+-H "Authorization: Bearer $EGM_API_KEY"} "${url%/}$1" "${@:2}"); then
    echo "$body"
  else
    jq -r "$explain" <<<"$body" >&2
    return 1
  fi
}

table=$(call /v1/tables -H 'Content-Type: application/octet-stream' --data-binary "@$file")
request=$(jq '{table: {id}, model: {dimensions: 1}}' <<<"$table")
job=$(call /v1/fits -H 'Content-Type: application/json' --data "$request")

# A 202 means that the fit outlasted the wait. Each poll waits again, so none needs a sleep.
while [[ $(jq -r .status <<<"$job") =~ ^(queued|running)$ ]]; do
  job=$(call "/v1/fits/$(jq -r .id <<<"$job")")
done
if [ "$(jq -r .status <<<"$job")" != succeeded ]; then
  jq -r "if .error then .error | $explain else .status end" <<<"$job" >&2
  exit 1
fi

jq -r 'def rounded: if . then . * 1e4 | round / 1e4 else . end;
  .result
  | "deviance \(.deviance | rounded) on \(.df) df",
    (.rows | [.labels, .coordinates] | transpose[] | "\(.[0]) \(.[1][0] | rounded)")' <<<"$job"
