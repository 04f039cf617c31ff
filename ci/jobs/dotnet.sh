# shellcheck shell=bash
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_ROOT=${TOOLS-}/dotnet-sdk/lib/dotnet
needs() { from_conda dotnet-sdk dotnet-sdk; PATH=${PATH%%/bin:*}/lib/dotnet:$PATH; }
project() {
  mkdir "$REGISTRY/source"
  echo '<package><metadata><id>dep</id><version>1.0.0</version><authors>a</authors><description>dep</description></metadata></package>' > "$REGISTRY/source/dep.nuspec"
  python3 -m zipfile -c "$REGISTRY/dep.1.0.0.nupkg" "$REGISTRY/source/dep.nuspec"
  echo "<configuration><packageSources><clear/><add key='local' value='$REGISTRY'/></packageSources></configuration>" > nuget.config
  cat > app.csproj << 'END'
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
    <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>
  </PropertyGroup>
  <ItemGroup><PackageReference Include="dep" Version="1.0.0"/></ItemGroup>
</Project>
END
  echo 'System.Console.WriteLine(6 * 7);' > Program.cs
}
# An SDK's first run writes settings and a certificate, so it is made outside.
prepare() { dotnet msbuild -version; dotnet nuget list source; }
job() {
  dotnet build -o out -flp:'logfile=log;verbosity=detailed'
  dotnet out/app.dll > answer
  filled ~/.nuget/packages
  # A bare run leaves a compiler server, which must not compile for a jail.
  [ -z "${WTJAIL_WORKTREE-}" ] || grep -q 'CompilerServer: tool' log
}
closed() { echo .dotnet/tools/a .nuget/NuGet/NuGet.Config; }
