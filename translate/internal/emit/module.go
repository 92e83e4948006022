package emit

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/gavel-mcp/gavel/rego"
	"github.com/gavel-mcp/gavel/translate/internal/model"
)

const packageClause = "package gavel\n"

// generated is the place of every node built here. OPA's compiler expects each to have one.
var generated = &ast.Location{Row: 1, Col: 1}

// Library returns the rules that every policy shares. They are in no file, which tells their errors from a user's.
func Library() (*ast.Module, error) { return ast.ParseModule("", packageClause+rego.Library()) }

// Module returns the printed file without its tools.
func Module(policy *model.Policy) (*ast.Module, error) {
	module, err := Library()
	if err != nil {
		return nil, err
	}
	for _, constant := range constants(policy) {
		head := ast.NewHead(ast.Var(constant.name), nil, constant.value)
		head.Assign, head.Location = true, generated
		module.Rules = append(module.Rules, &ast.Rule{
			Module:   module,
			Location: generated,
			Head:     head,
			Body:     ast.NewBody(ast.NewExpr(ast.BooleanTerm(true))),
		})
	}
	return module, nil
}

// Query returns the body of a tool's printed rule, followed by the rest of the decision.
// A nil tool stands for those that the policy does not list.
func Query(tool *model.Tool, result ast.Var) ast.Body {
	if tool == nil {
		return decision(nil, ast.VarTerm("unlisted"), result)
	}
	return decision(steps(tool), ast.VarTerm(verdictName), result)
}

func decision(steps []binding, verdict *ast.Term, result ast.Var) ast.Body {
	var body []*ast.Expr
	for _, step := range steps {
		body = append(body, ast.Assign.Expr(ast.VarTerm(step.name), step.value))
	}
	return bodyOf(append(body, ast.Equality.Expr(ast.NewTerm(result), ast.CallTerm(ast.RefTerm(ast.VarTerm("decide")), verdict))))
}
