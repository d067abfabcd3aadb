package text

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The linter bars the functions that read the toolchain's Unicode tables, but it cannot see into a format string.
func TestMachineDoesNotQuoteWithFmt(t *testing.T) {
	quoting := regexp.MustCompile(`%[-# 0-9.*]*q|%#[vU]`)
	machine, checked := os.DirFS(".."), 0
	err := fs.WalkDir(machine, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || path == "text/generate.go" {
			return err
		}
		source, err := fs.ReadFile(machine, path)
		var tokens scanner.Scanner
		tokens.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
		for _, kind, literal := tokens.Scan(); kind != token.EOF; _, kind, literal = tokens.Scan() {
			if kind == token.STRING && quoting.MatchString(literal) {
				t.Errorf("fsm/%s: use text.Quote in %s", path, literal)
			}
		}
		checked++
		return err
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}
