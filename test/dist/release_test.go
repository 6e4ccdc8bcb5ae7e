package dist

import (
	"archive/zip"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// checkSBOM holds a bill of materials against the programs' own record of what they contain.
func checkSBOM(t *testing.T, file string, npm []string, programs ...string) {
	t.Helper()
	var sbom struct {
		Packages []struct {
			Name, VersionInfo string
			ExternalRefs      []struct{ ReferenceLocator string }
		}
	}
	text := rig.ReadFile(t, file)
	must(t, json.Unmarshal([]byte(text), &sbom))
	rig.Lacks(t, text, os.TempDir()+"/", rig.RepoPath("."))
	versions, fromNPM := map[string]string{}, []string{}
	for _, p := range sbom.Packages {
		versions[p.Name] = p.VersionInfo
		if strings.Contains(fmt.Sprint(p.ExternalRefs), "pkg:npm/") {
			fromNPM = append(fromNPM, p.Name)
			notices := rig.ReadFile(t, tools.NeedWebLibraries(t)+"/NOTICES.txt")
			rig.Contains(t, notices, "= "+p.Name+" "+p.VersionInfo+": ")
		}
	}
	slices.Sort(fromNPM)
	rig.Same(t, fmt.Sprint(fromNPM), fmt.Sprint(npm))
	for _, program := range programs {
		info, err := buildinfo.ReadFile(program)
		must(t, err)
		rig.Same(t, versions["stdlib"], info.GoVersion)
		for _, module := range info.Deps {
			rig.Same(t, module.Path+" "+versions[module.Path], module.Path+" "+module.Version)
		}
	}
}

// checkDownload returns the file in dist that a manifest's URL and checksum stand for.
func checkDownload(t *testing.T, dist, homepage, tag, url, sum string) string {
	t.Helper()
	rig.Same(t, url, homepage+"/releases/download/"+tag+"/"+path.Base(url))
	file := filepath.Join(dist, path.Base(url))
	rig.Same(t, strings.ToLower(sum), fmt.Sprintf("%x", sha256.Sum256([]byte(rig.ReadFile(t, file)))))
	return file
}

func checkFormula(t *testing.T, dist, homepage, tag string, archives int) string {
	t.Helper()
	file := dist + "/homebrew/ssm-proxy.rb"
	formula := rig.ReadFile(t, file)
	if _, err := tools.Find("ruby"); err == nil {
		rig.Same(t, run(t, dist, "ruby", "-c", file), "Syntax OK")
	}
	rig.Contains(t, formula, `homepage "`+homepage+`"`)
	_, install, _ := strings.Cut(formula, "def install")
	install, _, _ = strings.Cut(install, "\n  end")
	rig.Contains(t, install, `bin.install Dir["bin/*"]`)

	words := map[string]string{"macos": "darwin", "linux": "linux", "arm": "arm64", "intel": "amd64"}
	block := regexp.MustCompile(`on_(macos|linux) do|on_(arm|intel) do\s+url "(.*)"\s+sha256 "(.*)"`)
	system, found := "", 0
	for _, match := range block.FindAllStringSubmatch(formula, -1) {
		if match[1] != "" {
			system = words[match[1]]
			continue
		}
		found++
		rig.Contains(t, match[3], "_"+system+"_"+words[match[2]]+".tar.gz")
		dir := t.TempDir()
		run(t, dir, "tar", "-xf", checkDownload(t, dist, homepage, tag, match[3], match[4]))
		top := only(t, dir+"/*") // Homebrew enters an archive's only folder.
		for _, pattern := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(install, -1) {
			if files, _ := filepath.Glob(top + "/" + pattern[1]); len(files) == 0 {
				t.Errorf("%s has no %s", match[3], pattern[1])
			}
		}
	}
	rig.Same(t, found, archives)
	return formula
}

// checkWinget returns the manifest's licence and architectures.
func checkWinget(t *testing.T, dist, homepage, tag string) string {
	t.Helper()
	owner := path.Base(path.Dir(homepage))
	read := func(suffix, kind string) (fields map[string]any) {
		must(t, yaml.Unmarshal([]byte(rig.ReadFile(t, dist+"/winget/"+owner+".ssm-proxy"+suffix+".yaml")), &fields))
		rig.Same(t, fields["PackageIdentifier"], any(owner+".ssm-proxy"))
		rig.Same(t, fields["PackageVersion"], any(tag[1:]))
		rig.Same(t, fields["ManifestType"], any(kind))
		return fields
	}
	locale, installers := read(".locale.en-US", "defaultLocale"), read(".installer", "installer")
	rig.Same(t, read("", "version")["DefaultLocale"], locale["PackageLocale"])
	rig.Same(t, fmt.Sprintln(locale["Publisher"], locale["PackageUrl"]), fmt.Sprintln(owner, homepage))
	summary := locale["License"].(string)
	for _, entry := range installers["Installers"].([]any) {
		installer := entry.(map[string]any)
		url, architecture := installer["InstallerUrl"].(string), installer["Architecture"].(string)
		rig.Contains(t, url, "_windows_"+strings.Replace(architecture, "x64", "amd64", 1)+".zip")
		file := checkDownload(t, dist, homepage, tag, url, installer["InstallerSha256"].(string))
		archive, err := zip.OpenReader(file)
		must(t, err)
		program := installer["NestedInstallerFiles"].([]any)[0].(map[string]any)["RelativeFilePath"].(string)
		_, err = fs.Stat(archive, strings.ReplaceAll(program, `\`, "/"))
		must(t, err)
		must(t, archive.Close())
		summary += ", " + architecture
	}
	return summary
}

// standInGo writes empty programs and manuals, since compiling for a platform takes minutes.
const standInGo = `case "$1 $2" in
"build "*)
	case $5 in */) file=$5${6##*/} ;; *) file=$5 ;; esac
	[ "$GOOS" != windows ] || file=$file.exe
	mkdir -p "${file%/*}" && : >"$file" ;;
"run -tags")
	for folder in man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d; do
		mkdir -p "$7/$folder" && : >"$7/$folder/${6##*/}"
	done ;;
"run "*) ;;
"list -deps") echo "Go|go1|$(go env GOROOT)|$(go env GOROOT)" ;;
*) PATH=${PATH#*:} exec go "$@" ;;
esac`

func TestAReleaseForEveryPlatform(t *testing.T) {
	t.Parallel()
	needClone(t)
	tools.Need(t, "nfpm")
	tools.Need(t, "zip")
	r := rig.New(t, sandbox.Options{})
	r.Script("fake/go", standInGo)
	r.Script("fake/gh", `printf '%s\n' "$@"`)
	const homepage, tag = "https://example.test/ann/proxy", "v1.2.0-rc.1"
	dist := t.TempDir()
	mk := func(arguments ...string) string {
		return run(t, rig.RepoPath("."), "env", append([]string{"PATH=" + r.Path("fake") + ":" + r.Getenv("PATH"),
			"make", "-s", "DIST=" + dist, "HOMEPAGE=" + homepage, "VERSION=" + tag}, arguments...)...)
	}

	mk("dist", "LICENSE=Test-1.0", "LICENSE_FILES="+r.Write("LICENSE", "the terms"))
	rig.Contains(t, checkFormula(t, dist, homepage, tag, 4), `version "1.2.0-rc.1"`, `license "Test-1.0"`)
	rig.Same(t, checkWinget(t, dist, homepage, tag), "Test-1.0, x64, arm64")
	// The action asks for an archive by this name.
	rig.Contains(t, run(t, dist, "tar", "-tf", "ssm-proxy_1.2.0-rc.1_darwin_arm64.tar.gz"), "_arm64/LICENSE")
	for _, name := range []string{"ssm-proxy", "ssm-bondd"} {
		deb := only(t, dist+"/"+name+"_*_arm64.deb")
		rig.Same(t, run(t, dist, "dpkg-deb", "-f", deb, "Version"), "1.2.0~rc.1")
		rig.Contains(t, run(t, dist, "dpkg-deb", "-c", deb), "/usr/share/doc/"+name+"/LICENSE")
	}

	uploaded := strings.Split(mk("release-draft"), "\n")
	rig.Contains(t, strings.Join(uploaded, " "), "release create "+tag+" --repo "+homepage+" --draft",
		"--prerelease=true")
	for file := range strings.FieldsSeq(run(t, dist, "find", ".", "-type", "f", "-printf", `%P\n`)) {
		// GitHub would rename a file with other characters.
		if !slices.Contains(uploaded, file) || !regexp.MustCompile(`^[\w./-]+$`).MatchString(file) {
			t.Errorf("%s would not be in the release", file)
		}
	}

	// With no licence none is named, and nothing of the earlier build is.
	mk("dist", "LICENSE=", "LICENSE_FILES=", "PLATFORMS=darwin/arm64 windows/amd64")
	rig.Lacks(t, checkFormula(t, dist, homepage, tag, 1), "license", "on_linux")
	rig.Same(t, checkWinget(t, dist, homepage, tag), "Not specified, x64")
}

func TestOnlyAnUnchangedTagIsReleased(t *testing.T) {
	t.Parallel()
	r := rig.New(t, sandbox.Options{})
	script := r.Script("clone/scripts/release.sh", rig.ReadFile(t, rig.RepoPath("scripts/release.sh")))
	git := func(words ...string) {
		r.Command("git", append([]string{"-C", "clone", "-c", "user.name=Ann", "-c", "user.email=ann@example.test",
			"-c", "init.defaultBranch=main"}, words...)...).OK()
	}
	refuses := func(tag, why string) {
		result := r.Command(script, "check", tag).Run()
		rig.Same(t, result.Code, 1)
		rig.Contains(t, result.Stderr, why)
	}
	git("init")
	git("add", ".")
	git("commit", "-m", "First")
	git("tag", "v1.0.0")
	r.Command(script, "check", "v1.0.0").OK()
	refuses("v1.0", "is not a tag such as")
	refuses("v1.0.1", "is not a tag of this commit")
	r.Write("clone/stray.go", "")
	refuses("v1.0.0", "has changes")
	git("add", ".")
	git("commit", "-m", "Second")
	refuses("v1.0.0", "is not a tag of this commit")
}
