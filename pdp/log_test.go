package pdp_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	gavelv1 "github.com/gavel-mcp/gavel/proto/gavel/v1"
)

func TestLogLines(t *testing.T) {
	s := open(t, twoLimits)
	allowed := s.ask(&gavelv1.DecideRequest{Server: "s", Grant: "g", Session: "x", Tool: "t", ArgumentsJson: `{"to": "secret", "card": {"pin": 1}}`})
	s.report(allowed.GetHandle(), gavelv1.Outcome_OUTCOME_TOOL_ERROR)
	s.ask(&gavelv1.DecideRequest{Tool: "t", DryRun: true})
	denied := s.call("line\nbreak", "")

	log, err := os.ReadFile(filepath.Join(s.State, "decisions-000001.jsonl"))
	check(t, err)
	got := strings.NewReplacer(allowed.GetDecisionId(), "A", denied.GetDecisionId(), "B", allowed.GetPolicyVersion(), "V").Replace(string(log))
	got = regexp.MustCompile(`"time":"20[\d:.T-]+Z"|"latency_us":\d+`).ReplaceAllString(got, "_")
	const want = `{"v":1,"type":"decision","id":"A",_,"grant":"g","session":"x","server":"s","tool":"t","effect":"allow","reason":"allowed","policy":"main","policy_version":"V","argument_names":["card","to"],_}
{"v":1,"type":"outcome","id":"A",_,"outcome":"tool_error","refunded":true}
{"v":1,"type":"decision","id":"B",_,"grant":"local","server":"default","tool":"line\nbreak","effect":"deny","reason":"default_deny","rule":"(default deny)","policy":"main","policy_version":"V","argument_names":[],_}
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
