import Lean
import Lean.Replay

/-! The stand-in's checker. It does the real comparator's work, but has no sandbox and is not
hardened: it exists to write what a check writes. -/

open Lean

structure Config where
  challenge_module : String
  solution_module : String
  theorem_names : Array String
  permitted_axioms : Array String
  deriving FromJson

def reject (why : String) : IO α := throw (.userError s!"rejected: {why}")

def buildAndLoad (module : String) : IO Environment := do
  let lake ← IO.Process.spawn { cmd := "lake", args := #["build", module] }
  unless (← lake.wait) == 0 do reject s!"{module} does not build"
  importModules #[{ module := module.toName }] {}

def lookUp (env : Environment) (name : Name) : IO ConstantInfo :=
  (env.find? name).elim (reject s!"{name} is not defined") pure

/-- Every constant that `roots` depend on, themselves included. -/
def closure (env : Environment) (roots : Array Name) : IO (Std.HashMap Name ConstantInfo) := do
  let mut found := {}
  let mut pending := roots.toList
  repeat
    let name :: rest := pending | break
    pending := rest
    unless found.contains name do
      let info ← lookUp env name
      found := found.insert name info
      pending := info.getUsedConstantsAsSet.toList ++ pending
  return found

def check (config : Config) : IO Unit := do
  let challenge ← buildAndLoad config.challenge_module
  let solution ← buildAndLoad config.solution_module
  for name in config.theorem_names.map String.toName do
    let asked ← lookUp challenge name
    let .thmInfo proved ← lookUp solution name | reject s!"{name} is not a theorem"
    unless asked.type == proved.type && asked.levelParams == proved.levelParams do
      reject s!"{name} is not the challenge's statement"
    -- The same words must also mean the same things.
    for (used, meant) in ← closure challenge asked.type.getUsedConstants do
      let found ← lookUp solution used
      unless meant.type == found.type && meant.value? == found.value? do
        reject s!"{used} is not the challenge's definition"
    let proof ← closure solution #[name]
    for (used, info) in proof do
      if info matches .axiomInfo _ && !config.permitted_axioms.contains used.toString then
        reject s!"{name} uses the axiom {used}"
    discard <| (← mkEmptyEnvironment).replay proof

def main (arguments : List String) : IO Unit := do
  let [path] := arguments | throw (.userError "usage: comparator CONFIG.json")
  initSearchPath (← findSysroot)
  check (← IO.ofExcept (Json.parse (← IO.FS.readFile path) >>= fromJson?))
  IO.println "Your solution is okay!"
