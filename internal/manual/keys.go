package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const module = "github.com/ssm-proxy/ssm-proxy/"

// Keys describes a YAML file by the struct that it is parsed into.
//
// A key's description is the first paragraph of its field's comment, less the field's name and any "is" or "are". A
// comment that starts with several names, as in "A, B and C are", describes all of those.
type Keys struct {
	// Repository is the path of the source's root.
	Repository string
	// Defaults is the struct, with only the defaults set. A list or a map has them in any one element.
	Defaults any
	// Format spells a default.
	Format func(any) string
	// Sections are the top-level keys that have tables of their own.
	Sections []string
}

// Tables returns the table "keys", and one under the name of each section. It fails if a key has no description.
func (k Keys) Tables() (map[string]string, error) {
	w := walk{Keys: k, tables: map[string]string{}, seen: map[reflect.Type]bool{}}
	for _, name := range append([]string{"keys"}, k.Sections...) {
		w.tables[name] = header("Key", "Meaning")
	}
	err := w.fields(reflect.ValueOf(k.Defaults), "keys", "")
	return w.tables, err
}

type walk struct {
	Keys
	tables map[string]string
	seen   map[reflect.Type]bool // A struct's keys are listed only where it first appears.
}

var commentStart = regexp.MustCompile(`^(\w+(?:(?:, \w+)* and \w+)?) (?:is |are )?(.+?)\.?$`)

func splitComment(comment string) (names []string, meaning string) {
	parts := commentStart.FindStringSubmatch(comment)
	if parts == nil {
		return nil, ""
	}
	return strings.Split(strings.Replace(parts[1], " and ", ", ", 1), ", "), parts[2]
}

func (w walk) fields(value reflect.Value, table, prefix string) error {
	if w.seen[value.Type()] {
		return nil
	}
	w.seen[value.Type()] = true
	comments, err := w.comments(value.Type())
	var described []string
	for field := range value.Type().Fields() {
		key, inner := field.Tag.Get("yaml"), element(value.FieldByIndex(field.Index))
		innerTable, innerPrefix := table, prefix+key+"."
		names, meaning := splitComment(comments[field.Name])
		switch {
		case key == "-", !field.IsExported():
			continue
		case key == ",inline":
			innerPrefix = prefix
		case table == "keys" && slices.Contains(w.Sections, prefix+key):
			innerTable, innerPrefix = key, ""
		case slices.Contains(described, field.Name):
		case key == "" || !slices.Contains(names, field.Name):
			const format = "%s.%s needs a yaml tag, and a comment that starts with its name"
			err = errors.Join(err, fmt.Errorf(format, value.Type(), field.Name))
		default:
			described = append(described, names...)
			w.tables[table] += w.row(value, names, prefix, meaning)
		}
		if inner.Kind() == reflect.Struct && hasKeys(inner.Type()) {
			err = errors.Join(err, w.fields(inner, innerTable, innerPrefix))
		}
	}
	return err
}

func (w walk) row(parent reflect.Value, fields []string, prefix, meaning string) string {
	var keys, defaults []string
	for _, name := range fields {
		field, _ := parent.Type().FieldByName(name)
		keys = append(keys, prefix+field.Tag.Get("yaml"))
		if value := parent.FieldByName(name); !value.IsZero() && element(value).Kind() != reflect.Struct {
			defaults = append(defaults, w.Format(value.Interface()))
		}
	}
	if defaults != nil {
		meaning += " (default " + code(defaults...) + ")"
	}
	return row(code(keys...), sentence(meaning))
}

func hasKeys(t reflect.Type) bool {
	isKey := func(field reflect.StructField) bool { return field.Tag.Get("yaml") != "" }
	return slices.ContainsFunc(slices.Collect(t.Fields()), isKey)
}

// element returns what a pointer, a list or a map holds, or the zero value of that.
func element(value reflect.Value) reflect.Value {
	switch kind := value.Kind(); {
	case kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map:
		return value
	case value.IsZero(), kind != reflect.Pointer && value.Len() == 0:
		return reflect.Zero(value.Type().Elem())
	case kind == reflect.Pointer:
		return value.Elem()
	case kind == reflect.Slice:
		return value.Index(0)
	}
	return value.MapIndex(value.MapKeys()[0])
}

// comments reads the source, so that the programs need not carry the descriptions.
func (w walk) comments(t reflect.Type) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(w.Repository, strings.TrimPrefix(t.PkgPath(), module), "*.go"))
	comments := map[string]string{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name == t.Name() {
				for _, field := range spec.Type.(*ast.StructType).Fields.List {
					paragraph, _, _ := strings.Cut(field.Doc.Text(), "\n\n")
					for _, name := range field.Names {
						comments[name.Name] = strings.Join(strings.Fields(paragraph), " ")
					}
				}
			}
		}
	}
	return comments, err
}
