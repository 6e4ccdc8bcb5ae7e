package forwarding

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/token"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Exports are what one forward gives a command.
type Exports struct {
	// Name is empty for a forward that goes by its position.
	Name string `json:"name"`
	Port int    `json:"port"`
	// Variables may hold a token. An empty value removes one that the command would inherit.
	Variables map[string]string `json:"variables"`
	// Defaults yield to what the command would inherit.
	Defaults map[string]string `json:"defaults"`
}

// Exports signs a new token, if the forward has a database user.
func (f *Forward) Exports(ctx context.Context) (Exports, error) {
	address := f.localAddress()
	exports := Exports{Name: f.Name, Port: int(address.Port())}
	switch {
	case f.Spec.Cluster != "":
		exports.Variables = map[string]string{"KUBECONFIG": f.kubeconfig}
	case f.Spec.Proxy:
		// Programs differ in which case they prefer. An inherited NO_PROXY would send private names past the proxy.
		socks := "socks5h://" + address.String()
		exports.Variables = map[string]string{}
		for name, value := range map[string]string{
			"ALL_PROXY": socks, "HTTP_PROXY": socks, "HTTPS_PROXY": "http://" + address.String(), "NO_PROXY": "",
		} {
			exports.Variables[name], exports.Variables[strings.ToLower(name)] = value, value
		}
	case f.DBUser != "":
		return exports, f.Via.Env.FailedOn("cannot make a token for "+f.Spec.Host, f.Via.Query, f.addDatabase(ctx, &exports))
	}
	return exports, nil
}

func (f *Forward) addDatabase(ctx context.Context, exports *Exports) error {
	to, local := f.destination.Load(), f.localAddress()
	config, err := f.Via.Env.AWS(ctx, to.scope)
	if err != nil {
		return err
	}
	password, err := token.ForDatabase(ctx, config, to.database, f.DBUser)
	switch port, engine := strconv.Itoa(exports.Port), to.database.Engine; {
	case strings.Contains(engine, "postgres"):
		// libpq connects to PGHOSTADDR, and checks the certificate against PGHOST. A service would override both.
		// It would send a host from -h there too, so both are lists of two, which no single host can match.
		twice := func(value string) string { return value + "," + value }
		exports.Variables = map[string]string{
			"PGHOST": twice(to.host), "PGHOSTADDR": twice(local.Addr().String()), "PGPORT": port,
			"PGUSER": f.DBUser, "PGPASSWORD": password, "PGSERVICE": "",
		}
		exports.Defaults = map[string]string{"PGSSLMODE": "require", "PGDATABASE": cmp.Or(to.database.Name, "postgres")}
	case strings.Contains(engine, "mysql"), engine == "mariadb", engine == "aurora":
		exports.Variables = map[string]string{
			"MYSQL_HOST": local.Addr().String(), "MYSQL_TCP_PORT": port, "MYSQL_USER": f.DBUser, "MYSQL_PWD": password,
			"LIBMYSQL_ENABLE_CLEARTEXT_PLUGIN": "1",
		}
	default:
		return &hint.Error{
			Problem: fmt.Sprintf("its engine is %q, and only PostgreSQL, MySQL and MariaDB have variables", engine),
			Hint:    "Give no database user, and use `ssm-proxy token`.",
		}
	}
	return err
}

// portVariable matches what an outer forward may have set.
var portVariable = regexp.MustCompile(`^SSM_PROXY_PORT(_\w+)?=`)

// PortVariable names the variable that holds a named forward's port.
func PortVariable(name string) string {
	return "SSM_PROXY_PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// environment fails if two forwards would set one variable, since the command could then reach the wrong server.
func environment(all []Exports) ([]string, error) {
	set := map[string]string{"SSM_PROXY_PORT": strconv.Itoa(all[0].Port)}
	owners := map[string]string{}
	for n, exports := range all {
		owner := cmp.Or(exports.Name, strconv.Itoa(n+1))
		set[PortVariable(owner)] = strconv.Itoa(exports.Port)
		for _, name := range slices.Sorted(maps.Keys(exports.Variables)) {
			if owners[name] != "" {
				return nil, &hint.Error{
					Problem: fmt.Sprintf("the command was not run: forwards %s and %s would both set %s", owners[name], owner, name),
					Hint:    "Give it only one of the two.",
				}
			}
			owners[name], set[name] = owner, exports.Variables[name]
		}
		for name, value := range exports.Defaults {
			set[name] = cmp.Or(os.Getenv(name), value)
		}
	}
	if owners["NO_PROXY"] != "" && len(all) > 1 {
		// The other forwards are on this machine's loopback, and not on the instance's.
		set["NO_PROXY"], set["no_proxy"] = "localhost,127.0.0.1,::1", "localhost,127.0.0.1,::1"
	}
	variables := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, isSet := set[name]
		return isSet || portVariable.MatchString(entry)
	})
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if set[name] != "" {
			variables = append(variables, name+"="+set[name])
		}
	}
	return variables, nil
}
