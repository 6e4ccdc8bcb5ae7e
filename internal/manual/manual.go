// Package manual writes a program's man pages, its shell completions and the tables of its reference page. Programs
// import it only in tests and under the build tag "manual", so releases do not carry it.
package manual

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Main fills the folder that the command line names, as /usr/share is laid out, and exits.
func Main(root *cobra.Command) {
	err := errors.New("name one folder to write to")
	if len(os.Args) == 2 {
		err = write(root, os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func write(root *cobra.Command, share string) error {
	var (
		man  = filepath.Join(share, "man", "man1")
		bash = filepath.Join(share, "bash-completion", "completions")
		zsh  = filepath.Join(share, "zsh", "site-functions")
		fish = filepath.Join(share, "fish", "vendor_completions.d")
		name = root.Name()
	)
	for _, dir := range []string{man, bash, zsh, fish} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	root.InitDefaultVersionFlag()
	return errors.Join(
		writePages(root, man),
		root.GenBashCompletionFileV2(filepath.Join(bash, name), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_"+name)),
		root.GenFishCompletionFile(filepath.Join(fish, name+".fish"), true),
	)
}

func writePages(cmd *cobra.Command, dir string) error {
	err := os.WriteFile(filepath.Join(dir, title(cmd)+".1"), []byte(page(cmd)), 0o644)
	for _, child := range children(cmd) {
		err = errors.Join(err, writePages(child, dir))
	}
	return err
}

func title(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func children(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool {
		return !child.IsAvailableCommand()
	})
}

// escape keeps roff from reading text as requests, or curling what must be typed.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, ".", `\&.`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`).Replace

// page does not use cobra/doc, which reads help as Markdown and so loses the stars of *.ssm.
func page(cmd *cobra.Command) string {
	text := fmt.Sprintf(".TH %s 1 \"\" \"ssm-proxy %s\"\n.nh\n.ad l\n", strings.ToUpper(title(cmd)), cmd.Root().Version)
	section := func(heading, body string) {
		if body != "" {
			text += ".SH " + heading + "\n" + strings.TrimSuffix(body, "\n") + "\n"
		}
	}
	section("NAME", title(cmd)+` \- `+escape(cmd.Short))
	section("SYNOPSIS", escape(cmd.UseLine()))
	section("DESCRIPTION", escape(cmd.Long))
	var commands string
	for _, child := range children(cmd) {
		commands += fmt.Sprintf(".TP\n.BR %s (1)\n%s\n", escape(title(child)), escape(child.Short))
	}
	section("COMMANDS", commands)
	section("OPTIONS", options(cmd.LocalFlags()))
	section("GLOBAL OPTIONS", options(cmd.InheritedFlags()))
	if cmd.HasExample() {
		section("EXAMPLES", ".nf\n"+escape(cmd.Example)+"\n.fi")
	}
	if cmd.HasParent() {
		section("SEE ALSO", ".BR "+escape(title(cmd.Parent()))+" (1)")
	}
	return text
}

// options rearranges --help's two columns, so that both show the same values and defaults.
func options(flags *pflag.FlagSet) (text string) {
	for line := range strings.Lines(flags.FlagUsages()) {
		name, usage, _ := strings.Cut(strings.TrimSpace(line), "  ")
		text += fmt.Sprintf(".TP\n.B %s\n%s\n", escape(name), escape(strings.TrimSpace(usage)))
	}
	return text
}
