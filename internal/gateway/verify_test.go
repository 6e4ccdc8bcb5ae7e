package gateway

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store/storetest"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/verify"
)

// A past is a gateway that has been through everything that must raise no alarm.
type past struct {
	*ssoFixture
	bucket   *storetest.Remote // nil for a folder
	settings string
	keys     []ssh.PublicKey
}

func (p *past) storeDir() string {
	if p.bucket != nil {
		return string(p.bucket.Folder)
	}
	return p.dir
}

// faults verifies with public keys alone. For a bucket, an auditor elsewhere sees nothing of the state folder.
func (p *past) faults(elsewhere bool) []string {
	p.t.Helper()
	logs, err := audit.WithRotated(p.auditPath())
	must(p.t, err)
	dir := p.dir
	if elsewhere && p.bucket != nil {
		dir += "/nowhere"
	}
	keys := hostkeys.Checking(p.keys, func() *config.Config { return &config.Config{} })
	report, err := verify.Run(p.t.Context(), signed.NewStore(p.objects, keys, dir), verify.Options{Logs: logs})
	must(p.t, err)
	return report.Faults
}

func (p *past) wantSound(when string) {
	p.t.Helper()
	synctest.Wait()
	if faults := p.faults(false); len(faults) > 0 {
		p.t.Fatalf("a false alarm %s:\n%s", when, strings.Join(faults, "\n"))
	}
}

func (p *past) work(command, input string) {
	client := p.connect(webRoute, p.ann)
	equal(p.t, "status", execute(client, command, input).status, 0)
	must(p.t, client.Close())
	synctest.Wait()
}

func (p *past) rotate(name string, compress bool) {
	must(p.t, os.Rename(p.auditPath(), p.auditPath()+name))
	p.work("echo between the rename and the signal", "")
	p.reload(p.settings)
	if !compress {
		return
	}
	var packed bytes.Buffer
	content, err := os.ReadFile(p.auditPath() + name)
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(content)
	must(p.t, errors.Join(err, packer.Close(), os.Remove(p.auditPath()+name)))
	must(p.t, os.WriteFile(p.auditPath()+name+".gz", packed.Bytes(), 0o600))
}

// crash stops the gateway, and puts back every file as it was at this moment.
func (p *past) crash() {
	synctest.Wait()
	images := map[string]string{p.dir: p.t.TempDir(), p.storeDir(): p.t.TempDir()}
	for dir, image := range images {
		must(p.t, os.CopyFS(image, os.DirFS(dir)))
	}
	must(p.t, p.gateway.Drain(p.t.Context()))
	for dir, image := range images {
		must(p.t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(image))))
	}
}

func (p *past) setDown(down bool) {
	if p.bucket != nil {
		p.bucket.Down.Store(down)
	}
}

func (p *past) live() {
	t := p.t
	p.keys = []ssh.PublicKey{p.gateway.sshd.HostKeys[0].PublicKey()}
	p.signIn(p.key)
	p.work("echo to be deleted for its age", "")
	old := p.last(audit.Channel).Connection
	p.wantSound("at once")
	time.Sleep(6 * time.Minute)
	p.work("cat", strings.Repeat("two parts ", 120_000))
	p.rotate("-20000101", true)
	p.wantSound("after a rotation")

	p.setDown(true)
	p.work("echo in an outage", "")
	time.Sleep(6 * time.Minute)
	must(t, p.gateway.Drain(t.Context()))
	p.setDown(false)
	p.wantSound("after a stop in an outage")
	p.start(p.settings)
	p.wantSound("after a restart")

	_, _ = p.startCat(p.connect(webRoute, p.ann)).Write([]byte("before the crash"))
	time.Sleep(1500 * time.Millisecond)
	p.work("echo unsigned lines", "")
	p.crash()
	p.wantSound("after a crash")

	must(t, filepath.WalkDir(p.storeDir()+"/recordings", func(name string, _ fs.DirEntry, err error) error {
		if long := time.Now().AddDate(-1, 0, 0); strings.Contains(name, old) {
			return os.Chtimes(name, long, long)
		}
		return err
	}))
	previous := keyText(p.gateway.sshd.HostKeys[0])
	p.settings += fmt.Sprintf("recordings: {keep_days: 30}\nprevious_host_keys: [%q]\n", previous)
	writeHostKey(t, filepath.Join(p.dir, "host_key"))
	p.start(p.settings)
	p.keys = append(p.keys, p.gateway.sshd.HostKeys[0].PublicKey())
	equal(t, "deleted", p.last(audit.Expire).Recording, old+"-1")
	p.wantSound("after keep_days and a change of host key")
	wantWorks(t, p.connect(webRoute, p.key))
	p.rotate(".1", false)
	p.work("echo last", "")
	must(t, p.gateway.Drain(t.Context()))
	p.wantSound("at the end")
	equal(t, "faults seen from elsewhere", strings.Join(p.faults(true), "\n"), "")
}

// wantFound checks that a change is reported under one of some names, and then undoes it.
func (p *past) wantFound(change string, names []string, files ...string) func() {
	originals := map[string][]byte{}
	for _, file := range files {
		originals[file], _ = os.ReadFile(file)
	}
	return func() {
		p.t.Helper()
		faults := strings.Join(p.faults(true), "\n")
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(faults, name) }) {
			p.t.Errorf("%s %s is not named as %q in:\n%s", change, files[0], names, faults)
		}
		for file, content := range originals {
			if _ = os.Remove(file); content != nil {
				must(p.t, os.WriteFile(file, content, 0o600))
			}
		}
	}
}

func (p *past) tamperWithObject(random *rand.Rand, key string) {
	file := filepath.Join(p.storeDir(), key)
	content, err := os.ReadFile(file)
	must(p.t, err)
	names := []string{key}
	switch kind, _, _ := strings.Cut(key, "/"); {
	case kind == "history": // A batch that is gone is named by its replica.
		_, replica, _ := strings.Cut(strings.Split(path.Base(key), ".")[0], "-")
		names = append(names, replica)
	case strings.HasSuffix(key, ".gz"):
		names = append(names, path.Base(path.Dir(key)))
	case kind == "recordings", kind == "seals":
		names = append(names, strings.Split(path.Base(key), ".")[0])
	}
	const gzipHeader = 10 // It has no content.
	at := gzipHeader + random.IntN(len(content)-gzipHeader)
	if strings.HasSuffix(key, ".gz") {
		at = len(content) - 1 - random.IntN(8) // So have some bits of a deflate stream.
	}
	edited := slices.Clone(content)
	edited[at] ^= 1 << random.IntN(5)
	changes := map[string][]byte{"editing": edited, "cutting": content[:at]}
	if before, _, isSigned := bytes.Cut(content, []byte(`,"signature":`)); isSigned {
		changes["unsigning"] = append(slices.Clone(before), '}')
	}
	for change, changed := range changes {
		check := p.wantFound(change, names, file)
		must(p.t, os.WriteFile(file, changed, 0o600))
		check()
	}
	moved := filepath.Join(filepath.Dir(file), "1"+filepath.Base(file))
	check := p.wantFound("moving", names, file, moved)
	must(p.t, os.Rename(file, moved))
	check()
	check = p.wantFound("removing", names, file)
	must(p.t, os.Remove(file))
	check()
}

func (p *past) tamperWithLog(random *rand.Rand, file string) {
	content, err := os.ReadFile(file)
	must(p.t, err)
	lines := slices.Collect(bytes.Lines(content))
	for _, at := range []int{0, random.IntN(len(lines)), len(lines) - 1} {
		line, other := lines[at], (at+1+random.IntN(len(lines)-1))%len(lines)
		edited, swapped := slices.Clone(line), slices.Clone(lines)
		edited[random.IntN(len(line)-1)] ^= 1 << random.IntN(5)
		swapped[at], swapped[other] = swapped[other], swapped[at]
		forged := []byte(`{"version":1,"time":"2000-01-02T00:00:00Z","event":"login","user":"bob"}` + "\n")
		for change, changed := range map[string][][]byte{
			"editing a line of":   slices.Replace(slices.Clone(lines), at, at+1, edited),
			"removing a line of":  slices.Delete(slices.Clone(lines), at, at+1),
			"moving a line of":    swapped,
			"repeating a line of": slices.Insert(slices.Clone(lines), at, line),
			"adding a line to":    slices.Insert(slices.Clone(lines), at, forged),
			"cutting":             append(slices.Clone(lines[:at]), line[:random.IntN(len(line)-1)]),
		} {
			check := p.wantFound(fmt.Sprintf("at %d, %s", at, change), []string{"audit.jsonl"}, file)
			must(p.t, os.WriteFile(file, slices.Concat(changed...), 0o600))
			check()
		}
	}
}

func TestVerifyFindsEachChangeToEachRecordAndNothingElse(t *testing.T) {
	for _, bucket := range []*storetest.Remote{nil, storetest.NewRemote(t)} {
		settings := strings.Replace(withSSO(""), "as: [ec2-user]", "as: [ec2-user], record: true", 1)
		runOn(t, bucket, settings, func(t *testing.T, f *fixture) {
			p := &past{ssoFixture: withProvider(f), bucket: bucket, settings: settings}
			p.live()

			random := rand.New(rand.NewPCG(1, 2))
			for _, prefix := range []string{
				"origin.", "pins/", "signins/", "history/", "configs/", "changes/", "checkpoints/", "seals/", "recordings/",
			} {
				entries, err := store.Folder(p.storeDir()).List(t.Context(), prefix)
				if err != nil || len(entries) == 0 {
					t.Fatalf("no %s: %v", prefix, err)
				}
				for _, entry := range entries {
					p.tamperWithObject(random, entry.Key)
				}
			}
			for _, name := range []string{"", ".1"} {
				p.tamperWithLog(random, p.auditPath()+name)
			}
			for _, name := range []string{"", ".1", "-20000101.gz"} {
				check := p.wantFound("removing", []string{"audit.jsonl"}, p.auditPath()+name)
				must(t, os.Remove(p.auditPath()+name))
				check()
			}
			p.wantSound("once all is put back")
			p.keys = p.keys[1:]
			contains(t, strings.Join(p.faults(true), "\n"), "previous_host_keys")
		})
	}
}
