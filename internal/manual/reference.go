package manual

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

const maxPageSize = 1 << 20

var generated = regexp.MustCompile(`(?s)<!-- generated: ([^\n]+) -->\n(.*?)<!-- end -->`)

// Sync fails unless a page has each table between <!-- generated: NAME --> and <!-- end -->. With update, it puts
// them there.
func Sync(path string, tables map[string]string, update bool) error {
	page, err := bounded.ReadFile(path, maxPageSize)
	if err != nil {
		return err
	}
	var names, stale []string
	fresh := generated.ReplaceAllStringFunc(string(page), func(old string) string {
		name := generated.FindStringSubmatch(old)[1]
		names = append(names, name)
		text := fmt.Sprintf("<!-- generated: %s -->\n\n%s\n<!-- end -->", name, tables[name])
		if text != old {
			stale = append(stale, name)
		}
		return text
	})
	slices.Sort(names)
	switch want := slices.Sorted(maps.Keys(tables)); {
	case !slices.Equal(names, want):
		return fmt.Errorf("%s has places for %q, but the tables are %q", path, names, want)
	case stale == nil:
		return nil
	case update:
		return os.WriteFile(path, []byte(fresh), 0o644)
	}
	return fmt.Errorf("%s differs from the program in %q; run `make reference`", path, stale)
}

func header(names ...string) string {
	return row(names...) + strings.Repeat("|---", len(names)) + "|\n"
}

func row(cells ...string) (text string) {
	for _, cell := range cells {
		text += "| " + strings.ReplaceAll(cell, "|", `\|`) + " "
	}
	return text + "|\n"
}

func code(words ...string) string { return "`" + strings.Join(words, "`, `") + "`" }

// sentence leaves a name such as sshd in lower case.
func sentence(text string) string {
	if strings.HasPrefix(text, "ssh") {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// A flagText is a flag as the manual shows it. Commands share a flag if they have the same one.
type flagText struct{ name, meaning string }

func describe(flags *pflag.FlagSet) (texts []flagText) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" || flag.Name == "version" {
			return
		}
		value, meaning := pflag.UnquoteUsage(flag)
		name := "--" + flag.Name
		if flag.NoOptDefVal == "" {
			name += " " + value
		}
		if name = code(name); flag.Shorthand != "" {
			name = code("-"+flag.Shorthand) + ", " + name
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			meaning += " (default " + code(flag.DefValue) + ")"
		}
		texts = append(texts, flagText{name, sentence(meaning)})
	})
	return texts
}

// GlobalFlags returns a table of the flags that every command takes.
func GlobalFlags(root *cobra.Command) string {
	text := header("Global flag", "Meaning")
	for _, flag := range describe(root.PersistentFlags()) {
		text += row(flag.name, flag.meaning)
	}
	return text
}

// Commands returns a table of the commands with their own flags, and one of the flags that several share.
func Commands(top []*cobra.Command) string {
	all := leaves(top)
	takers := map[flagText][]string{}
	for _, cmd := range all {
		for _, flag := range describe(cmd.LocalNonPersistentFlags()) {
			takers[flag] = append(takers[flag], below(cmd)+cmd.Name())
		}
	}
	own, shared := header("Command, and its own flags", "Meaning"), header("Shared flag", "Commands", "Meaning")
	for _, cmd := range all {
		own += row("**"+code(below(cmd)+cmd.Use)+"**", cmd.Short)
		for _, flag := range describe(cmd.LocalNonPersistentFlags()) {
			if len(takers[flag]) == 1 {
				own += row(flag.name, flag.meaning)
			}
		}
	}
	byName := func(a, b flagText) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.meaning, b.meaning)) }
	for _, flag := range slices.SortedFunc(maps.Keys(takers), byName) {
		if len(takers[flag]) > 1 {
			shared += row(flag.name, code(takers[flag]...), flag.meaning)
		}
	}
	return own + "\n" + shared
}

// leaves returns the commands that do something, without cobra's own.
func leaves(commands []*cobra.Command) (all []*cobra.Command) {
	for _, cmd := range commands {
		switch {
		case cmd.Hidden, cmd.Name() == "help", cmd.Name() == "completion":
		case cmd.HasSubCommands():
			all = append(all, leaves(cmd.Commands())...)
		default:
			all = append(all, cmd)
		}
	}
	return all
}

// below returns the words between the program's name and the command's.
func below(cmd *cobra.Command) string {
	if !cmd.HasParent() || !cmd.Parent().HasParent() {
		return ""
	}
	return below(cmd.Parent()) + cmd.Parent().Name() + " "
}
